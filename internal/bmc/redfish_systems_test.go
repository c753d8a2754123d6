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

// page is a list of systems that goes on at next, unless that is empty.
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
func newGPUServer(t *testing.T) *lab {
	l := newLab(t, bmcsim.Auth{})
	l.bmc.Set(systemsPath, page("", baseboard, host),
		baseboard, systemReply("Off", baseboardUUID), host, systemReply("On", hostUUID))
	return l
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
		"it is found":                    {uuid: hostUUID, state: on},
		"without a UUID all are listed":  {problem: bothSystems},
		"and with another UUID":          {uuid: "another", problem: bothSystems},
		"a missing UUID is no match":     {replies: []string{baseboard, `{"PowerState": "Off"}`}, uuid: "another", problem: bothSystems},
		"two with the UUID are no match": {replies: []string{baseboard, systemReply("Off", hostUUID)}, uuid: hostUUID, problem: bothSystems},
		"another may fail":               {replies: []string{baseboard, bmcsim.Status + "503"}, uuid: hostUUID, state: on},
		"another may be forbidden":       {replies: []string{baseboard, bmcsim.Status + "403"}, uuid: hostUUID, state: on},
		"another may hang":               {replies: []string{baseboard, bmcsim.Hang}, uuid: hostUUID, state: on},
		"its own failure is told":        {replies: []string{host, bmcsim.Status + "503"}, uuid: hostUUID, problem: "503"},
		"its own 403 is told":            {replies: []string{host, bmcsim.Status + "403"}, uuid: hostUUID, problem: "may not read"},
		"one listed twice is one":        {replies: []string{s, page("", host, host)}, state: on},

		"it is found on a later page":   {replies: paged, uuid: hostUUID, state: on},
		"a first page is not the list":  {replies: paged, problem: bothSystems},
		"the only one may come later":   {replies: []string{s, page(second), second, page("", host)}, state: on},
		"a link may be only a query":    {replies: append(paged, s, page("?$skip=1", baseboard)), uuid: hostUUID, state: on},
		"a link may have its older key": {replies: append(paged, s, `{"@odata.nextLink": "`+second+`"}`), state: on},
		"a missing page is an error":    {replies: []string{s, page(second, baseboard)}, problem: "404"},
		"pages without end":             {replies: []string{s, page(s, baseboard)}, problem: "too long"},
		"a page on another host":        {replies: []string{s, page(other.URL+second, baseboard)}, problem: "another host"},
		"and without a scheme":          {replies: []string{s, page("//"+other.Address()+second, baseboard)}, problem: "another host"},
		"a system on another host":      {replies: []string{s, page("", baseboard, other.URL+host)}, uuid: hostUUID, problem: "2 systems"},
		"a short list is not whole":     {replies: counted(baseboard), problem: "2 systems"},
		"but may hold the right one":    {replies: counted(host), uuid: hostUUID, state: on},
	} {
		t.Run(name, func(t *testing.T) {
			l := newGPUServer(t)
			l.bmc.Set(c.replies...)
			expect(t, name, l.askAbout("m", c.uuid), c.state, c.problem)
		})
	}
	expectUntouched(t, other)
}

func TestALinkMayNameTheBMCItself(t *testing.T) {
	l := newGPUServer(t)
	const second = systemsPath + "?page=2"
	l.bmc.Set(systemsPath, page(l.bmc.URL+second, baseboard), second, page("", l.bmc.URL+host))
	expect(t, "whole URLs", l.askAbout("m", hostUUID), on, "")
}

func TestTooManySystemsAreNotSearched(t *testing.T) {
	l := newGPUServer(t)
	var paths []string
	for i := range 1000 {
		paths = append(paths, fmt.Sprint(systemsPath, "/", i))
	}
	l.bmc.Set(systemsPath, page("", paths...))
	expect(t, "1,000 systems", l.askAbout("m", hostUUID), 0, "too long")
	if n := l.bmc.Requests.Load(); n > 2 {
		t.Errorf("the BMC got %d requests", n)
	}
}

func TestASystemIsSearchedForAgainOnlyIfItMoves(t *testing.T) {
	t.Parallel()
	l := newGPUServer(t)
	first := l.askAbout("m", hostUUID)
	expect(t, "at first", first, on, "")

	l.bmc.Set(systemsPath, bmcsim.Status+"500")
	second := l.askAgain(first, hostUUID)
	expect(t, "without the list", second, on, "")

	l.bmc.Set(systemsPath, page("", baseboard, host),
		baseboard, systemReply("On", hostUUID), host, systemReply("Off", baseboardUUID))
	expect(t, "after the two have swapped paths", l.askAgain(second, hostUUID), on, "")
	expect(t, "after the record's UUID has changed", l.askAbout("m", baseboardUUID), off, "")
}

// A BMC may give its list to anyone, and answer a wrong password with 403.
func TestASearchEndsAtTheSecondForbiddenSystem(t *testing.T) {
	l := newGPUServer(t)
	var paths []string
	for i := range 10 {
		paths = append(paths, fmt.Sprint(systemsPath, "/", i))
		l.bmc.Set(paths[i], bmcsim.Status+"403")
	}
	l.bmc.Set(systemsPath, page("", paths...))
	expect(t, "ten forbidden systems", l.askAbout("m", hostUUID), 0, "may not read")
	if n := l.bmc.Requests.Load(); n != 4 {
		t.Errorf("the BMC got %d requests, want the root, the list and two systems", n)
	}
}
