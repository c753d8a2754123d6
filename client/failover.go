package client

import (
	"encoding/json"
	"fmt"
	"slices"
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

// readsByPost are as safe to repeat as a GET. They are POSTs because their question is in the body.
var readsByPost = []string{"InventoryService_CheckPower", "InventoryService_ResolveNode"}

// readMethods returns the methods that are safe to repeat, other than streams. It goes by their
// REST routes, so a new GET needs no change here. The option idempotency_level would say it more
// directly, but adding that to a released method counts as a breaking change.
func readMethods() ([]methodName, error) {
	operations, err := getOperations()
	if err != nil {
		return nil, err
	}
	operations = append(operations, readsByPost...)

	var names []methodName
	for _, method := range apiMethods() {
		service := method.Parent()
		isStream := method.IsStreamingClient() || method.IsStreamingServer()
		if !isStream && slices.Contains(operations, fmt.Sprintf("%s_%s", service.Name(), method.Name())) {
			names = append(names, methodName{string(service.FullName()), string(method.Name())})
		}
	}
	return names, nil
}

// getOperations returns the OpenAPI ids of the GET routes, such as TokenService_ListTokens.
func getOperations() ([]string, error) {
	var api struct {
		Paths map[string]struct{ Get *struct{ OperationID string } }
	}
	if err := json.Unmarshal([]byte(musterv1.OpenAPI()), &api); err != nil {
		return nil, fmt.Errorf("read the API's description: %w", err)
	}
	var ids []string
	for _, route := range api.Paths {
		if route.Get != nil {
			ids = append(ids, route.Get.OperationID)
		}
	}
	return ids, nil
}

// apiMethods returns every method of every service of the API.
func apiMethods() (methods []protoreflect.MethodDescriptor) {
	api := musterv1.File_muster_v1_inventory_proto.Package()
	protoregistry.GlobalFiles.RangeFilesByPackage(api, func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			ofService := file.Services().Get(i).Methods()
			for j := range ofService.Len() {
				methods = append(methods, ofService.Get(j))
			}
		}
		return true
	})
	return methods
}
