// Command routes prints the REST routes in the form that buf's gateway and OpenAPI plugins read.
package main

import (
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/server/internal/services"
)

func main() {
	fmt.Print(`# Generated from server/internal/services by "make generate". Do not edit.
type: google.api.Service
config_version: 3
http:
  rules:
`)
	for _, m := range (services.Daemon{}).Methods() {
		if m.Route.Path == "" {
			continue
		}
		fmt.Printf("    - selector: %s\n      %s: %s\n", m.Descriptor.FullName(), strings.ToLower(m.Route.Verb), m.Route.Path)
		if m.Route.Body != "" {
			fmt.Printf("      body: %q\n", m.Route.Body)
		}
		if m.Route.Answer != "" {
			fmt.Printf("      response_body: %q\n", m.Route.Answer)
		}
	}
}
