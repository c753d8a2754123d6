package client

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// serviceConfig spreads calls over the daemons that say they are ready, and repeats a
// read whose daemon fails. A write is not repeated, since it may have happened.
var serviceConfig = sync.OnceValues(func() (string, error) {
	reads, err := readMethods()
	if err != nil {
		return "", err
	}
	names, err := json.Marshal(reads)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(`{
		"loadBalancingConfig": [{"round_robin": {}}],
		"healthCheckConfig": {"serviceName": ""},
		"methodConfig": [{
			"name": %s,
			"retryPolicy": {
				"maxAttempts": 3, "initialBackoff": "0.05s", "maxBackoff": "0.2s", "backoffMultiplier": 2,
				"retryableStatusCodes": ["UNAVAILABLE"]
			}
		}]
	}`, names), nil
})

// A methodName is how gRPC's service config names a method.
type methodName struct {
	Service string `json:"service"`
	Method  string `json:"method"`
}

// otherReads are as safe to repeat as a GET. They have their question in the body of a POST, or have no route.
var otherReads = []string{"InventoryService_CheckPower", "InventoryService_ResolveNode", "SessionService_GetLoginPage"}

// readMethods returns the methods that are safe to repeat, other than streams. It goes by their
// REST routes, so a new GET needs no change here. The option idempotency_level would say it more
// directly, but adding that to a released method counts as a breaking change.
func readMethods() (names []methodName, _ error) {
	var api struct {
		Paths map[string]struct{ Get struct{ OperationID string } }
	}
	if err := json.Unmarshal([]byte(musterv1.OpenAPI()), &api); err != nil {
		return nil, fmt.Errorf("read the API's description: %w", err)
	}
	operations := slices.Clone(otherReads)
	for _, route := range api.Paths {
		operations = append(operations, route.Get.OperationID)
	}

	for _, operation := range operations {
		name := protoreflect.FullName("muster.v1." + strings.Replace(operation, "_", ".", 1))
		found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name) // nil for a route without GET
		method, isMethod := found.(protoreflect.MethodDescriptor)
		if isMethod && !method.IsStreamingClient() && !method.IsStreamingServer() {
			names = append(names, methodName{string(name.Parent()), string(name.Name())})
		}
	}
	return names, nil
}
