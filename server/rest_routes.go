package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// wholeRequest is OpenAPI's name for a body that is the request itself, and not one of its fields.
const wholeRequest = "body"

// A route leads from a verb and a path to an RPC.
type route struct {
	verb, path string
	body       string // the request's field that the body fills, wholeRequest, or empty

	method  string // the RPC's full name
	handler any
	unary   grpc.MethodHandler // either this or stream is set
	stream  grpc.StreamHandler
}

// readRoutes reads the routes from the OpenAPI document, so that what is served cannot differ from what is published.
func readRoutes(services []service) (routes []route, _ error) {
	var document struct {
		Paths map[string]map[string]struct {
			OperationID string
			Parameters  []struct{ Name, In string }
		}
	}
	if err := json.Unmarshal([]byte(musterv1.OpenAPI()), &document); err != nil {
		return nil, err
	}
	rpcs := rpcsByOperation(services)
	for _, path := range slices.Sorted(maps.Keys(document.Paths)) {
		for verb, operation := range document.Paths[path] {
			r, known := rpcs[operation.OperationID]
			if !known {
				return nil, fmt.Errorf("no service handles the route %s %s", verb, path)
			}
			r.verb, r.path = strings.ToUpper(verb), path
			for _, parameter := range operation.Parameters {
				if parameter.In == "body" {
					r.body = parameter.Name
				}
			}
			routes = append(routes, r)
		}
	}
	return routes, nil
}

// rpcsByOperation has keys such as TokenService_GetToken.
func rpcsByOperation(services []service) map[string]route {
	rpcs := map[string]route{}
	for _, service := range services {
		add := func(name string, r route) {
			r.method, r.handler = "/"+service.ServiceName+"/"+name, service.handler
			rpcs[strings.TrimPrefix(service.ServiceName, "muster.v1.")+"_"+name] = r
		}
		for _, method := range service.Methods {
			add(method.MethodName, route{unary: method.Handler})
		}
		for _, stream := range service.Streams {
			add(stream.StreamName, route{stream: stream.Handler})
		}
	}
	return rpcs
}
