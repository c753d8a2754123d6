package console

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"

	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// An input is one field of a form.
type input struct {
	Name, Label, Hint, Value, Error string
	// Kind is password, file, area, checkbox, radio or select. Empty means one line of text.
	Kind    string
	Options []option
	// required is for an action's input without which the request would mean something else.
	required bool
}

// items splits the value at spaces and commas.
func (in *input) items() []string { return strings.Fields(strings.ReplaceAll(in.Value, ",", " ")) }

type option struct{ Value, Label string }

// options takes each value before its label.
func options(valuesAndLabels ...string) (all []option) {
	for pair := range slices.Chunk(valuesAndLabels, 2) {
		all = append(all, option{pair[0], pair[1]})
	}
	return all
}

// selectInput takes each option's value before its label.
func selectInput(name, label string, valuesAndLabels ...string) *input {
	return &input{Name: name, Label: label, Kind: "select", Options: options(valuesAndLabels...)}
}

// A form has its inputs, and the errors that belong to none of them.
type form struct {
	Inputs  []*input
	Problem string
}

// newForm fills the inputs in from the request.
func (pr *pageRequest) newForm(inputs ...*input) *form {
	for _, in := range inputs {
		in.Value = pr.Value(in.Name)
		if in.required && in.Value == "" && pr.Value("filledIn") != "" {
			in.Error = "name a machine"
		}
	}
	return &form{Inputs: inputs}
}

// Input returns nil if the form has none of that name.
func (f *form) Input(name string) *input {
	if i := slices.IndexFunc(f.Inputs, func(in *input) bool { return in.Name == name }); i >= 0 {
		return f.Inputs[i]
	}
	return nil
}

// HasErrors reports whether any input has one.
func (f *form) HasErrors() bool {
	return slices.ContainsFunc(f.Inputs, func(in *input) bool { return in.Error != "" })
}

// reasonInput also makes its value the reason of the request's change.
func (pr *pageRequest) reasonInput() *input {
	pr.reason = pr.Value("reason")
	in := &input{Name: "reason", Label: "Reason", Hint: "Optional. It is kept in the change log.", Value: pr.reason}
	if err := changeid.CheckReason(pr.reason); err != nil {
		in.Error, pr.reason = err.Error(), ""
	}
	return in
}

// placeError puts each part of an error beside its input, and returns the rest. about is the record that was sent, or nil.
func (f *form) placeError(err error, about *musterv1.Instance) (rest string) {
	var violations []*errdetails.BadRequest_FieldViolation
	for _, detail := range gate.Status(err).Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok {
			violations = bad.FieldViolations
		}
	}
	if len(violations) == 0 {
		return messageOf(err)
	}
	for _, violation := range violations {
		problem := reword(violation.Description)
		if in := f.Input(inputFor(violation.Field, about)); in == nil {
			rest += violation.Field + ": " + problem + "\n"
		} else if !strings.Contains(in.Error, problem) {
			in.Error = strings.TrimSpace(in.Error + "\n" + problem)
		}
	}
	return strings.TrimSpace(rest)
}

// inputFor returns the name of the input for a path of the API, such as macs for hardware.macs[1].
func inputFor(path string, about *musterv1.Instance) string {
	var index int
	if _, err := fmt.Sscanf(path, "addresses[%d]", &index); err == nil && index < len(about.GetAddresses()) {
		about = &musterv1.Instance{Addresses: about.Addresses[index : index+1]}
	} else {
		about = nil
	}
	for _, f := range fields.Columns {
		rest, isWithin := strings.CutPrefix(path, f.Path)
		if isWithin && (rest == "" || rest[0] == '.' || rest[0] == '[') && (about == nil || f.Cell(about) != "") {
			return f.Column
		}
	}
	return path
}

func fieldOf(column string) *fields.Field {
	return fields.Columns[slices.IndexFunc(fields.Columns, func(f *fields.Field) bool { return f.Column == column })]
}
