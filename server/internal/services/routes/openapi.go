package main

import (
	"fmt"
	"net/http"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/changeid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/rpc"
)

// The merged document takes these from the one file that has options, whichever that is.
const documentOptions = `openapiOptions:
  file:
    - file: muster/v1/inventory.proto
      option:
        info:
          title: muster
          description: The machine inventory behind a Kubernetes cloud provider for your own hardware.
          version: v1
          license: {name: Apache-2.0}
        schemes: [HTTPS]
        securityDefinitions:
          security:
            token: {type: TYPE_API_KEY, in: IN_HEADER, name: Authorization, description: Bearer SECRET}
        security: [{securityRequirement: {token: {}}}]
`

func printOptions(methods []rpc.Method) {
	fmt.Print(documentOptions)
	fmt.Println("  method:")
	for _, m := range methods {
		printHeaders(m)
	}
	fmt.Println("  field:")
	printLists(new(musterv1.Instance).ProtoReflect().Descriptor())
}

// printHeaders follows the package rest, which reads If-Match, and the gate, which reads the others.
func printHeaders(m rpc.Method) {
	takesEtag := m.Descriptor.Input().Fields().ByName("etag") != nil
	if m.Route.Verb == http.MethodGet || !takesEtag && !m.Rule.Audited {
		return
	}
	fmt.Printf("    - method: %s\n      option:\n        parameters:\n          headers:\n", m.Descriptor.FullName())
	header := func(name, description string) {
		fmt.Printf("            - {name: %s, type: STRING, description: %q}\n", name, description)
	}
	if takesEtag {
		header("If-Match", "The etag that you read. If the resource has changed since, the write fails with 409.")
	}
	if m.Rule.Audited {
		header(changeid.Header, "Writes with the same id are one change in the log. The answer has this header too.")
		header(changeid.ReasonHeader, "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded.")
	}
}

// printLists marks the lists of a message, at every depth. Without the mark, go-swagger's clients send null for
// a list that was left out, and in a PATCH that clears it.
func printLists(message protoreflect.MessageDescriptor) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.IsList() {
			fmt.Printf("    - {field: %s, option: {extensions: {x-omitempty: true}}}\n", field.FullName())
		} else if field.Message() != nil {
			printLists(field.Message())
		}
	}
}
