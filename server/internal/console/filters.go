package console

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/rest"
)

// readFilters reads a page's parameters as its route of the API does. An empty input of a form is no filter.
func readFilters(query url.Values, req proto.Message) error {
	given := url.Values{}
	for name, values := range query {
		isPagesOwn := slices.Contains([]string{"sort", "page", "colour", "change"}, name)
		for _, value := range values {
			if !isPagesOwn && cleanText(value) != "" {
				given.Add(name, strings.ReplaceAll(cleanText(value), "\t", " ")) // cells of a spreadsheet are pasted with tabs
			}
		}
	}
	return rest.ApplyQuery(given, req.ProtoReflect())
}

// filters are the inputs above a list. Main has those that are always shown, and More the others.
type filters struct {
	*form
	Main, More []*input
}

// UsesMore reports whether one of the others has a value.
func (f filters) UsesMore() bool {
	return slices.ContainsFunc(f.More, func(in *input) bool { return in.Value != "" })
}

// choiceInput offers the value in the address too, so that the form never hides a filter that applies.
func (pr *pageRequest) choiceInput(name, label string, values []string) *input {
	in := selectInput(name, label, "", "Any")
	for _, value := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(values, []string{pr.Value(name)})))) {
		if value != "" {
			in.Options = append(in.Options, option{value, value})
		}
	}
	return in
}

const machineSearchHint = "Name, IP, MAC, serial or notes"

func searchInput(hint string) *input {
	return &input{Name: "q", Label: "Search", Kind: "search", Hint: hint}
}

func nodeInput() *input {
	return selectInput("node", "Node",
		"", "Any", "ready", "Ready", "notReady", "Not ready", "none", "No Node", "unknown", "Unknown")
}

func installInput() *input {
	return selectInput("install", "Installation",
		"", "Any", "wanted", "Wanted", "installing", "Installing", "installed", "Installed", "failed", "Failed")
}

func yesNoInput(name, label string) *input {
	return selectInput(name, label, "", "Any", "true", "Yes", "false", "No")
}

// listPage serves a list. If the daemon refuses its filters, the page keeps them, and says why below them.
func listPage(section, title string, serve func(*pageRequest) error) func(*pageRequest) error {
	return func(pr *pageRequest) error {
		err := serve(pr)
		if !isRefusal(err) {
			return err
		}
		inputs := []*input{searchInput("")}
		for _, name := range slices.Sorted(maps.Keys(pr.r.URL.Query())) {
			if name != "q" && name != "page" {
				inputs = append(inputs, &input{Name: name, Label: name})
			}
		}
		f := pr.newForm(inputs...)
		f.Problem = messageOf(err)
		return pr.render(page{
			Name: "refused-filters", Title: title, Section: section, Live: true,
			Code: gate.HTTPCode(gate.Status(err)), Data: filters{form: f, Main: f.Inputs},
		})
	}
}
