package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// options are what the user says about the guard. To confirm is to send the preview's digest, or to give --yes.
type options struct{ preview, confirm, force bool }

func (o options) String() string {
	switch {
	case o.preview:
		return "by a preview"
	case o.force:
		return "with force"
	case o.confirm:
		return "with a confirmation"
	default:
		return "without consent"
	}
}

// An answer is what an interface shows.
type answer struct {
	// isStopped is the exit status of a command, or what a program or a person would take for one.
	isStopped  bool
	isOfDryRun bool
	text       string
	warnings   []string
	// impact is nil if it is shown only in words. In the console, those are impactText.
	impact     *musterv1.Impact
	impactText string
}

func (a answer) checkStopped(t *testing.T, words string) {
	t.Helper()
	if !a.isStopped || !strings.Contains(a.text, words) {
		t.Errorf("stopped: %t; want it stopped with the words\n%s\nin:\n%s", a.isStopped, words, a.text)
	}
}

func (a answer) checkShows(t *testing.T, w way, impact *musterv1.Impact, warnings []string) {
	t.Helper()
	if !slices.Equal(a.warnings, warnings) {
		t.Errorf("the warnings are %q, want %q", a.warnings, warnings)
	}
	if w.compareImpact == nil {
		return
	}
	if problem := w.compareImpact(a, impact); problem != "" {
		t.Errorf("the impact differs: %s", problem)
	}
}

// A way is one interface, with one form of output.
type way struct {
	name string
	// kind is its key in guardedChange.cannot.
	kind    string
	isGiven func(guardedChange) bool
	send    func(testDaemon, guardedChange, options) answer
	display
	isForOneMachine bool
}

// A display is how an interface shows the daemon's answers.
type display struct {
	hasPreview, alwaysPreviews bool
	asksForConfirmation        func(*musterv1.Impact) string
	// compareImpact returns "" if the answer shows that impact. It is nil if the interface never shows one.
	compareImpact func(answer, *musterv1.Impact) string
}

var (
	restDisplay = display{hasPreview: true, compareImpact: compareMessage, asksForConfirmation: func(im *musterv1.Impact) string {
		return "this would disturb 6 of the 8 machines of the cluster prod, by " + im.Disturbances[0].Causes[0] + "; if that is right"
	}}
	textDisplay = display{hasPreview: true, compareImpact: compareLines, asksForConfirmation: cliQuestion}
	jsonDisplay = display{hasPreview: true, compareImpact: compareMessage, asksForConfirmation: cliQuestion}
	pageDisplay = display{hasPreview: true, alwaysPreviews: true, compareImpact: comparePage, asksForConfirmation: impactOnPage}
)

func hasSheet(c guardedChange) bool { return c.sheet.rows != "" }
func isUndone(c guardedChange) bool { return c.command != "" || hasSheet(c) }

var ways = []way{{
	name: "REST", kind: "REST", display: restDisplay,
	isGiven: func(c guardedChange) bool { return c.rest.path != "" },
	send:    func(d testDaemon, c guardedChange, o options) answer { return d.sendREST(c.rest, o) },
}, {
	name: "REST for one", kind: "REST for one", display: restDisplay, isForOneMachine: true,
	isGiven: func(c guardedChange) bool { return c.restOfOne.path != "" },
	send:    func(d testDaemon, c guardedChange, o options) answer { return d.sendREST(c.restOfOne, o) },
}, {
	name: "CLI", kind: "CLI", display: textDisplay,
	isGiven: func(c guardedChange) bool { return c.command != "" },
	send:    func(d testDaemon, c guardedChange, o options) answer { return d.sendCommand(c.command, o) },
}, {
	name: "console action", kind: "console action", display: pageDisplay,
	isGiven: func(c guardedChange) bool { return c.action.path != "" },
	send:    func(d testDaemon, c guardedChange, o options) answer { return d.previewInConsole(c.action, o) },
}, {
	name: "console form", kind: "console form", isForOneMachine: true, // it shows the refusal and the warnings, but no impact
	isGiven: func(c guardedChange) bool { return c.recordForm.path != "" },
	send:    func(d testDaemon, c guardedChange, o options) answer { return d.saveInConsole(c.recordForm, o) },
}, {
	name: "import", kind: "import", display: textDisplay, isGiven: hasSheet,
	send: func(d testDaemon, c guardedChange, o options) answer { return d.sendCommand(c.sheet.command(d.t), o) },
}, {
	name: "import -o json", kind: "import", display: jsonDisplay, isGiven: hasSheet,
	send: func(d testDaemon, c guardedChange, o options) answer {
		return d.sendCommand(c.sheet.command(d.t)+" -o json", o)
	},
}, {
	name: "console import", kind: "console import", display: pageDisplay,
	isGiven: func(c guardedChange) bool { return hasSheet(c) && c.sheet.flags == "" },
	send: func(d testDaemon, c guardedChange, o options) answer {
		return d.previewInConsole(consoleForm{"/ui/import", map[string]string{"file": c.sheet.rows, "map": c.sheet.mapping}}, o)
	},
}, {
	name: "undo", kind: "undo", display: textDisplay, isGiven: isUndone,
	send: func(d testDaemon, _ guardedChange, o options) answer { return d.sendCommand("undo "+d.lastChange(), o) },
}, {
	name: "REST undo", kind: "undo", display: restDisplay, isGiven: isUndone,
	send: func(d testDaemon, _ guardedChange, o options) answer {
		return d.sendREST(request{"POST", "/v1/changes/" + d.lastChange() + ":undo", "{}"}, o)
	},
}, {
	name: "console undo", kind: "undo", display: pageDisplay, isGiven: isUndone,
	send: func(d testDaemon, _ guardedChange, o options) answer {
		return d.previewInConsole(consoleForm{path: "/ui/changes/" + d.lastChange() + "/undo"}, o)
	},
}}

// A request is one call of the REST API, without its options.
type request struct{ method, path, body string }

func (d testDaemon) sendREST(r request, o options) answer {
	params := map[string]any{"validateOnly": o.preview, "force": o.force}
	if o.confirm {
		_, preview := d.callREST(r, map[string]any{"validateOnly": true})
		if _, digest := readJSON(d.t, preview); digest != "" { // a request about one machine has none
			params["confirm"] = digest
		}
	}
	status, body := d.callREST(r, params)
	a, _ := readJSON(d.t, body)
	a.isStopped = status != http.StatusOK || a.impact.GetRefused() > 0
	a.text = strings.ReplaceAll(string(body), `\"`, `"`)
	return a
}

// callREST puts params into the body, unless that is a record.
func (d testDaemon) callREST(r request, params map[string]any) (status int, body []byte) {
	var members map[string]any
	must(d.t, json.Unmarshal([]byte(r.body), &members))
	var query []string
	for name, value := range params {
		if r.method == http.MethodPatch {
			query = append(query, fmt.Sprint(name, "=", value))
		} else {
			members[name] = value
		}
	}
	body, err := json.Marshal(members)
	must(d.t, err)
	req, err := http.NewRequestWithContext(d.t.Context(), r.method, d.url+r.path+"?"+strings.Join(query, "&"), bytes.NewReader(body))
	must(d.t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	must(d.t, err)
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	must(d.t, err)
	return resp.StatusCode, body
}

// readJSON reads the members that the answers of all writes have.
func readJSON(t *testing.T, body []byte) (a answer, digest string) {
	var members struct {
		Impact   json.RawMessage
		Warnings []string
		Digest   string
	}
	must(t, json.Unmarshal(body, &members))
	if members.Impact != nil {
		a.impact = new(musterv1.Impact)
		must(t, protojson.Unmarshal(members.Impact, a.impact))
	}
	a.warnings = members.Warnings
	return a, members.Digest
}

func compareMessage(a answer, want *musterv1.Impact) string {
	return cmp.Diff(want, a.impact, protocmp.Transform())
}

// A sheet is a CSV file, with the value of --map and any other flags of its import.
type sheet struct{ rows, mapping, flags string }

func (s sheet) command(t *testing.T) string {
	command := "import " + fileWith(t, s.rows) + " " + s.flags
	if s.mapping != "" {
		command += " --map " + s.mapping
	}
	return command
}

var warningLine = regexp.MustCompile(`(?m)^warning: (.*)$`)

func (d testDaemon) sendCommand(command string, o options) (a answer) {
	args := append(strings.Fields(command), fmt.Sprint("--dry-run=", o.preview), fmt.Sprint("--yes=", o.confirm))
	if o.force {
		args = append(args, "--force")
	}
	var stdout, stderr strings.Builder
	err := d.execute(d.t.Context(), strings.NewReader(""), &stdout, &stderr, args)
	if err != nil {
		session.PrintError(&stderr, err)
	}
	if strings.HasPrefix(stdout.String(), "{") {
		a, _ = readJSON(d.t, []byte(stdout.String()))
	} else {
		for _, line := range warningLine.FindAllStringSubmatch(stderr.String(), -1) {
			a.warnings = append(a.warnings, line[1])
		}
	}
	a.isStopped, a.isOfDryRun, a.text = err != nil, o.preview, stdout.String()+stderr.String()
	return a
}

func cliQuestion(im *musterv1.Impact) string {
	return strings.Join(output.ImpactLines("This will change", im), "\n")
}

// compareLines allows for the two cases in which a command prints no impact.
func compareLines(a answer, want *musterv1.Impact) string {
	verb := "Changed"
	if a.isOfDryRun {
		verb = "It would change"
	}
	hasChangedFew := !a.isOfDryRun && want.Machines <= output.FewMachines
	isImportRefusedWhole := want.Refused > 0 && strings.Contains(a.text, "nothing was changed: 1 row would harm a running machine")
	lines := strings.Join(output.ImpactLines(verb, want), "\n")
	if hasChangedFew || isImportRefusedWhole || strings.Contains(a.text, lines+"\n") {
		return ""
	}
	return fmt.Sprintf("want\n%s\nin:\n%s", lines, a.text)
}
