package bmcsim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// The paths of an attached machine.
const (
	SystemPath = "/redfish/v1/Systems/1"
	ResetPath  = SystemPath + "/Actions/ComputerSystem.Reset"

	settingsPath, actionInfoPath = SystemPath + "/Settings", SystemPath + "/ResetActionInfo"
)

// Quirks are the ways in which vendors' BMCs differ. The zero value follows the standard.
type Quirks struct {
	// ResetTypes, unless it is nil, lists all that the BMC takes. iLO 4 has no GracefulShutdown.
	ResetTypes []string
	// ActionInfo puts that list into a resource of its own, as OpenBMC and HPE's Cray EX do.
	ActionInfo bool
	// BootAt is where a boot override must be written, if not to the system: "/Settings" for iDRAC 10, "/SD" for AMI.
	BootAt string
	// ClosesAfterError ends the connection with each refusal, as iDRAC 10 does.
	ClosesAfterError bool
	// ETag, unless it is empty, must be in a PATCH's If-Match. Apache adds "-gzip" to it for a client that takes gzip.
	ETag string
	// Enabled replaces each BootSourceOverrideEnabled that is written. sushy-tools always has "Continuous".
	Enabled string
	// NeedsMode falls back to Legacy unless a PATCH has the mode, as Supermicro and AMI do.
	NeedsMode bool
	// RefusesMode refuses a PATCH that has the mode, as iLO does.
	RefusesMode bool
	// InPOST refuses every PATCH while the machine is on, as iLO does until the machine has booted.
	InPOST bool
}

// SetQuirks changes how the BMC takes commands.
func (r *Redfish) SetQuirks(quirks Quirks) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.quirks = quirks
}

func (r *Redfish) currentQuirks() Quirks {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.quirks
}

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

type object = map[string]any

// describe answers a GET for the attached machine.
func (r *Redfish) describe(w http.ResponseWriter, req *http.Request) {
	m, q := machineOf(req), r.currentQuirks()
	if q.ETag != "" && req.Header.Get("Accept-Encoding") == "identity" {
		w.Header().Set("ETag", `"`+q.ETag+`"`)
	} else if q.ETag != "" {
		w.Header().Set("ETag", `"`+q.ETag+`-gzip"`)
	}
	var body object
	switch req.URL.Path {
	case SystemPath:
		body = describeSystem(m, q)
	case SystemPath + q.BootAt:
		body = object{"Boot": m.Override()}
	case actionInfoPath:
		body = object{"Parameters": []object{{"Name": "ResetType", "AllowableValues": q.ResetTypes}}}
	default:
		http.NotFound(w, req)
		return
	}
	_ = json.NewEncoder(w).Encode(body)
}

func describeSystem(m *Machine, q Quirks) object {
	reset := object{"target": ResetPath}
	if q.ActionInfo {
		reset["@Redfish.ActionInfo"] = actionInfoPath
	} else if q.ResetTypes != nil {
		reset["ResetType@Redfish.AllowableValues"] = q.ResetTypes
	}
	system := object{"PowerState": "Off", "UUID": m.UUID, "Boot": m.Override(), "Actions": object{"#ComputerSystem.Reset": reset}}
	if m.IsOn() {
		system["PowerState"] = "On"
	}
	if SystemPath+q.BootAt == settingsPath {
		system["@Redfish.Settings"] = object{"SettingsObject": object{"@odata.id": settingsPath}}
	}
	return system
}

func (r *Redfish) control(w http.ResponseWriter, req *http.Request) {
	var body struct {
		ResetType string
		Boot      Override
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
	m, q := machineOf(req), r.currentQuirks()
	var refusal string
	switch {
	case err != nil:
		refusal = "Base.1.18.MalformedJSON"
	case req.Method == http.MethodPost && req.URL.Path == ResetPath:
		refusal = q.reset(m, body.ResetType)
	case req.Method != http.MethodPatch || !strings.HasPrefix(req.URL.Path, SystemPath):
		refusal = "Base.1.18.ActionNotSupported"
	case req.URL.Path != SystemPath+q.BootAt:
		refusal = "Base.1.18.PropertyNotWritable"
	case q.ETag != "" && req.Header.Get("If-Match") != `"`+q.ETag+`"`:
		w.WriteHeader(http.StatusPreconditionFailed)
		return
	default:
		refusal = q.setBoot(m, body.Boot)
	}
	if refusal == "" {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	if q.ClosesAfterError {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(http.StatusBadRequest)
	_ = json.NewEncoder(w).Encode(object{"error": object{"@Message.ExtendedInfo": []object{{"MessageId": refusal}}}})
}

func (q Quirks) reset(m *Machine, resetType string) (refusal string) {
	if q.ResetTypes != nil && !slices.Contains(q.ResetTypes, resetType) {
		return "Base.1.18.ActionParameterNotSupported"
	}
	m.receive(resetType)
	return ""
}

func (q Quirks) setBoot(m *Machine, given Override) (refusal string) {
	switch {
	case q.InPOST && m.IsOn():
		return "iLO.2.25.UnableToModifyDuringSystemPOST"
	case q.RefusesMode && given.Mode != "":
		return "iLO.2.25.PropertyNotWritableOrUnknown"
	case q.NeedsMode && given.Mode == "":
		given.Mode = "Legacy"
	}
	m.receiveOverride(Override{given.Target, cmp.Or(q.Enabled, given.Enabled), cmp.Or(given.Mode, m.Override().Mode)})
	return ""
}
