package sample

import (
	"encoding/json"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// BMCCredentials is the daemon's file for BMCs. They accept any password.
const BMCCredentials = "lab: {username: sample, password: sample, hosts: [127.0.0.1], control: true}"

// BMCs answers as much Redfish as it takes to read and switch the sample's machines.
type BMCs struct {
	server  http.Server
	routes  *http.ServeMux
	address string
}

// StartBMCs listens on loopback.
func StartBMCs() (*BMCs, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &BMCs{routes: http.NewServeMux(), address: listener.Addr().String()}
	b.server.Handler, b.server.ReadHeaderTimeout = b.routes, 10*time.Second
	go b.server.Serve(listener) //nolint:errcheck // it ends with Close
	return b, nil
}

// Close stops them.
func (b *BMCs) Close() error { return b.server.Close() }

// Add is an AddBMC.
func (b *BMCs) Add(name, uuid string, isOn bool) (url string) {
	type object = map[string]any
	var power atomic.Bool
	power.Store(isOn)
	path := "/redfish/v1/Systems/" + name
	b.routes.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{
			"UUID": uuid, "PowerState": map[bool]string{true: "On", false: "Off"}[power.Load()],
			"Actions": object{"#ComputerSystem.Reset": object{"target": path + "/Reset"}},
		})
	})
	b.routes.HandleFunc("POST "+path+"/Reset", func(w http.ResponseWriter, r *http.Request) {
		var command struct{ ResetType string }
		if err := json.NewDecoder(r.Body).Decode(&command); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		power.Store(command.ResetType == "On")
		w.WriteHeader(http.StatusNoContent)
	})
	return "redfish+http://" + b.address + path
}
