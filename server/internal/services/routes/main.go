// Command routes prints what buf's OpenAPI plugin must know beyond the .proto files. "routes http" prints the REST
// routes, and "routes openapi" the document's options.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/server/internal/rpc"
	"github.com/muster-ccm/muster/server/internal/services"
)

func main() {
	methods := slices.DeleteFunc(services.Daemon{}.Methods(), func(m rpc.Method) bool {
		return m.Route.Path == "" || services.IsForShim(m)
	})
	fmt.Println(`# Generated from server/internal/services by "make generate". Do not edit.`)
	switch strings.Join(os.Args[1:], " ") {
	case "http":
		printRoutes(methods)
	case "openapi":
		printOptions(methods)
	default:
		log.Fatal("usage: routes http|openapi")
	}
}

func printRoutes(methods []rpc.Method) {
	fmt.Print(`type: google.api.Service
config_version: 3
http:
  rules:
`)
	for _, m := range methods {
		fmt.Printf("    - selector: %s\n      %s: %s\n", m.Descriptor.FullName(), strings.ToLower(m.Route.Verb), m.Route.Path)
		if m.Route.Body != "" {
			fmt.Printf("      body: %q\n", m.Route.Body)
		}
		if m.Route.Answer != "" {
			fmt.Printf("      response_body: %q\n", m.Route.Answer)
		}
	}
}
