package bmcsim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// The paths of an attached machine.
const (
	SystemPath = "/redfish/v1/Systems/1"
	ResetPath  = SystemPath + "/Actions/ComputerSystem.Reset"
)

// Attach makes a machine the BMC's only system, and lets the BMC take commands. A reply that is Set for "POST PATH",
// "PATCH PATH" or SystemPath comes first. Attaching another machine is like giving the address to another BMC, so it drops
// the connections.
func (r *Redfish) Attach(m *Machine) {
	r.Set("/redfish/v1/Systems", `{"Members": [{"@odata.id": "`+SystemPath+`"}]}`)
	r.CloseClientConnections()
	r.machine.Store(m)
}

// Unset removes a reply that was Set.
func (r *Redfish) Unset(uri string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.replies, uri)
}

// machineKey finds the machine that was attached when a request's connection was made.
type machineKey struct{}

func machineOf(req *http.Request) *Machine { return req.Context().Value(machineKey{}).(*Machine) }

func describeSystem(m *Machine) string {
	state := "Off"
	if m.IsOn() {
		state = "On"
	}
	return fmt.Sprintf(`{"PowerState": %q, "UUID": %q, "Actions": {"#ComputerSystem.Reset": {"target": %q}}}`, state, m.UUID, ResetPath)
}

func (r *Redfish) control(w http.ResponseWriter, req *http.Request) {
	var body struct {
		ResetType string
		Boot      struct{ BootSourceOverrideTarget, BootSourceOverrideEnabled string }
	}
	decoder := json.NewDecoder(req.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&body)
	if !r.authenticate(req) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if reply, known := r.nextReply(req.Method + " " + req.URL.Path); known {
		r.answer(w, req, reply)
		return
	}
	switch {
	case err == nil && req.Method == http.MethodPost && req.URL.Path == ResetPath:
		machineOf(req).receive(body.ResetType)
	case err == nil && strings.HasPrefix(req.URL.Path, SystemPath) && body.Boot.BootSourceOverrideEnabled == "Once":
		machineOf(req).receive(body.Boot.BootSourceOverrideTarget)
	default:
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
