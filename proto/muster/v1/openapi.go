// Package musterv1 is muster's API: messages, gRPC stubs and the REST gateway,
// generated from the .proto files in this directory.
package musterv1

import _ "embed"

//go:embed muster.swagger.json
var openAPI string

// OpenAPI returns the REST API's description, as OpenAPI 2 JSON.
func OpenAPI() string { return openAPI }
