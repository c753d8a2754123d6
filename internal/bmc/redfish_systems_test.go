package bmc

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	baseboard, host         = systemsPath + "/HGX_Baseboard_0", systemsPath + "/System_0"
	baseboardUUID, hostUUID = "00112233-4455-6677-8899-aabbccddeeff", "4c4c4544-0037-3010-8058-b4c04f564433"
	bothSystems             = `"` + baseboard + `", "` + host + `"`
)

// page returns one page of a list of systems. next, if it is not empty, is the link to the next page.
func page(next string, paths ...string) string {
	members := []map[string]string{}
	for _, path := range paths {
		members = append(members, map[string]string{"@odata.id": path})
	}
	body := map[string]any{"Members": members}
	if next != "" {
		body["Members@odata.nextLink"] = next
	}
	text, _ := json.Marshal(body)
	return string(text)
}

func systemReply(state, uuid string) string {
	return fmt.Sprintf(`{"PowerState": %q, "UUID": %q}`, state, uuid)
}

// newGPUServer has a host that is on, listed after a baseboard that is off.
func newGPUServer(t *testing.T) *redfishFixture {
	f := newRedfishFixture(t, bmcsim.Auth{})
	f.bmc.Set(systemsPath, page("", baseboard, host),
		baseboard, systemReply("Off", baseboardUUID), host, systemReply("On", hostUUID))
	return f
}

func TestOfSeveralSystemsOnlyTheOneWithTheRecordsUUIDIsRead(t *testing.T) {
	const s, second = systemsPath, systemsPath + "?$skip=1"
	paged := []string{s, page(second, baseboard), second, page("", host)}
	counted := func(path string) []string {
		return []string{s, `{"Members@odata.count": 2, "Members": [{"@odata.id": "` + path + `"}]}`}
	}
	other := bmcsim.NewRedfish(t, nil)
	for name, c := range map[string]struct {
		replies []string
		uuid    string
		state   musterv1.Power_State
		problem string
	}{
		"the system with the UUID is found":                 {uuid: hostUUID, state: on},
		"without a UUID, the error lists all systems":       {problem: bothSystems},
		"with an unknown UUID, the error lists all systems": {uuid: "another", problem: bothSystems},
		"a link may be an href, and a malformed one hides no other": {
			replies: []string{s, `{"Members": [7, {"href": "` + host + `"}]}`}, uuid: hostUUID, state: on,
		},
		"a system without a UUID does not match": {
			replies: []string{baseboard, `{"PowerState": "Off"}`}, uuid: "another", problem: bothSystems,
		},
		"two systems with the UUID are ambiguous": {
			replies: []string{baseboard, systemReply("Off", hostUUID)}, uuid: hostUUID, problem: bothSystems,
		},
		"another system may fail": {replies: []string{baseboard, bmcsim.Status + "503"}, uuid: hostUUID, state: on},
		"another system may be forbidden": {
			replies: []string{baseboard, bmcsim.Status + "403"}, uuid: hostUUID, state: on,
		},
		"another system may hang": {replies: []string{baseboard, bmcsim.Hang}, uuid: hostUUID, state: on},
		"a failure of the machine's system is reported": {
			replies: []string{host, bmcsim.Status + "503"}, uuid: hostUUID, problem: "503",
		},
		"a 403 for the machine's system is reported": {
			replies: []string{host, bmcsim.Status + "403"}, uuid: hostUUID, problem: "may not read",
		},
		"a system that is listed twice counts once": {replies: []string{s, page("", host, host)}, state: on},

		"the system is found on a later page": {replies: paged, uuid: hostUUID, state: on},
		"systems on later pages are counted":  {replies: paged, problem: bothSystems},
		"the only system may be on a later page": {
			replies: []string{s, page(second), second, page("", host)}, state: on,
		},
		"a link may be only a query": {
			replies: append(paged, s, page("?$skip=1", baseboard)), uuid: hostUUID, state: on,
		},
		"a link may use the older key": {replies: append(paged, s, `{"@odata.nextLink": "`+second+`"}`), state: on},
		"a missing page is an error":   {replies: []string{s, page(second, baseboard)}, problem: "404"},
		"a loop of pages is an error":  {replies: []string{s, page(s, baseboard)}, problem: "too long"},
		"a page on another host is an error": {
			replies: []string{s, page(other.URL+second, baseboard)}, problem: "another host",
		},
		"a page on another host is an error, even if its link has no scheme": {
			replies: []string{s, page("//"+other.Address()+second, baseboard)}, problem: "another host",
		},
		"a system on another host is counted, but not read": {
			replies: []string{s, page("", baseboard, other.URL+host)}, uuid: hostUUID, problem: "2 systems",
		},
		"a system that is counted but not listed makes the list ambiguous": {
			replies: counted(baseboard), problem: "2 systems",
		},
		"an incomplete list may still have the machine's system": {replies: counted(host), uuid: hostUUID, state: on},
	} {
		t.Run(name, func(t *testing.T) {
			f := newGPUServer(t)
			f.bmc.Set(c.replies...)
			expect(t, name, f.askAbout("m", c.uuid), c.state, c.problem)
		})
	}
	expectUntouched(t, other)
}

func TestALinkMayNameTheBMCItself(t *testing.T) {
	f := newGPUServer(t)
	const second = systemsPath + "?page=2"
	f.bmc.Set(systemsPath, page(f.bmc.URL+second, baseboard), second, page("", f.bmc.URL+host))
	expect(t, "whole URLs", f.askAbout("m", hostUUID), on, "")
}

func TestTooManySystemsAreNotSearched(t *testing.T) {
	f := newGPUServer(t)
	var paths []string
	for i := range 1000 {
		paths = append(paths, fmt.Sprint(systemsPath, "/", i))
	}
	f.bmc.Set(systemsPath, page("", paths...))
	expect(t, "1,000 systems", f.askAbout("m", hostUUID), 0, "too long")
	if n := f.bmc.Requests.Load(); n > 2 {
		t.Errorf("the BMC got %d requests", n)
	}
}

func TestASystemIsSearchedForAgainOnlyIfItMoves(t *testing.T) {
	t.Parallel()
	f := newGPUServer(t)
	first := f.askAbout("m", hostUUID)
	expect(t, "at first", first, on, "")

	f.bmc.Set(systemsPath, bmcsim.Status+"500")
	second := f.askAgain(first, hostUUID)
	expect(t, "without the list", second, on, "")

	f.bmc.Set(systemsPath, page("", baseboard, host),
		baseboard, systemReply("On", hostUUID), host, systemReply("Off", baseboardUUID))
	expect(t, "after the two have swapped paths", f.askAgain(second, hostUUID), on, "")
	expect(t, "after the record's UUID has changed", f.askAbout("m", baseboardUUID), off, "")
}

func TestASystemIsSearchedForAgainIfItsPathIsGone(t *testing.T) {
	t.Parallel()
	f := newGPUServer(t)
	first := f.askAbout("m", hostUUID)
	expect(t, "at first", first, on, "")

	const moved = systemsPath + "/moved"
	f.bmc.Set(systemsPath, page("", baseboard, moved), host, bmcsim.Status+"404", moved, systemReply("Off", hostUUID))
	expect(t, "after it has moved", f.askAgain(first, hostUUID), off, "")
}

// A BMC may give its list to anyone, and answer a wrong password with 403.
func TestASearchEndsAtTheSecondForbiddenSystem(t *testing.T) {
	f := newGPUServer(t)
	var paths []string
	for i := range 10 {
		paths = append(paths, fmt.Sprint(systemsPath, "/", i))
		f.bmc.Set(paths[i], bmcsim.Status+"403")
	}
	f.bmc.Set(systemsPath, page("", paths...))
	expect(t, "ten forbidden systems", f.askAbout("m", hostUUID), 0, "may not read")
	if n := f.bmc.Requests.Load(); n != 4 {
		t.Errorf("the BMC got %d requests, want the root, the list and two systems", n)
	}
}
