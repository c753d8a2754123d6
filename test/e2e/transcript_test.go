package e2e

import (
	"regexp"
	"strings"

	"github.com/muster-ccm/muster/internal/testing/manual"
	"github.com/muster-ccm/muster/internal/testing/rig"
)

func (w *world) page(path string) manual.Page {
	w.Helper()
	page, err := manual.Read(rig.Root(), path)
	must(w, err)
	return page
}

// commandsIn returns the sh blocks under one heading of a page.
func (w *world) commandsIn(path, heading string) []string {
	w.Helper()
	blocks := w.page(path).Section(heading).Blocks("sh")
	if len(blocks) == 0 {
		w.Fatalf("%s has no commands under %q", path, heading)
	}
	return blocks
}

// A reader runs the commands of a page's console blocks, and checks that they print what the page shows.
type reader struct {
	*world
	page   manual.Page
	steps  []manual.Step
	actual map[string]string // what stands here for a text of the page, such as an id or a URL
}

func (w *world) reader(path string) *reader {
	w.Helper()
	page := w.page(path)
	return &reader{world: w, page: page, steps: page.Steps(), actual: map[string]string{}}
}

var (
	generatedID = regexp.MustCompile(`\b[ic]-[0-9a-f]{12,18}\b`)
	// These differ in each run: ids, hashes, generated names, times, ages, versions and the addresses of a pool.
	changing = regexp.MustCompile(generatedID.String() + `|sha256:\w+|authority/\w+|format\d-\w+|\d{4}-\d\d-\d\dT[\d:.+-]+Z?|` +
		`\b(\d+[smhdy])+\b|devel|v0\.\d+\.\d+\S*|192\.0\.2\.1[2-9]\d +lan`)
	// The shim may need a moment before a command that only reads shows its work.
	onlyReads = regexp.MustCompile(`^(kubectl get (nodes?|events)|muster (list|status|describe|(pool|address) list))\b[^|]*$`)
)

func steady(output string) string {
	return strings.Join(strings.Fields(changing.ReplaceAllString(output, "…")), " ")
}

// until runs the next commands, and stops before the first that begins with prefix.
func (r *reader) until(prefix string) {
	r.Helper()
	for len(r.steps) > 0 && !strings.HasPrefix(r.steps[0].Command, prefix) {
		r.next()
	}
	if len(r.steps) == 0 {
		r.Fatalf("%s has no further command that begins with %q", r.page.Path, prefix)
	}
}

func (r *reader) finish() {
	r.Helper()
	if len(r.steps) == 0 {
		r.Fatalf("%s has no further command", r.page.Path)
	}
	for len(r.steps) > 0 {
		r.next()
	}
}

func (r *reader) next() {
	r.Helper()
	step := r.steps[0]
	r.steps = r.steps[1:]
	command := step.Command
	for shown, actual := range r.actual {
		command = strings.ReplaceAll(command, shown, actual)
	}
	var output string
	check := func() error {
		var err error
		output, err = r.tryShell("exec 2>&1\n" + command)
		for shown, actual := range r.actual {
			output = strings.ReplaceAll(output, actual, shown)
		}
		shouldFail := strings.Contains(step.Output, "error: ")
		return unless(steady(output) == steady(step.Output) && (err != nil) == shouldFail,
			"%s shows:\n$ %s%s\nbut the command printed, with the error %v:\n%s", r.page.Path, step.Command, step.Output, err != nil, output)
	}
	if onlyReads.MatchString(command) {
		r.await(check)
	} else {
		must(r, check())
	}
	actualIDs := generatedID.FindAllString(output, -1)
	for i, shown := range generatedID.FindAllString(step.Output, -1) {
		if r.actual[shown] == "" {
			r.actual[shown] = actualIDs[i]
		}
	}
}
