package fields

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
)

// Variable returns the column variables.NAME, which holds the value of one variable.
func Variable(name string) *Field {
	return &Field{
		Path: "variables", Column: "variables." + name, OnlyFromExport: true,
		text: func(in *record) string { return in.Variables[name] },
		set: func(in *record, value string) error {
			putVariables(in, map[string]string{name: value})
			return nil
		},
	}
}

// variablesText is a JSON object, because a value may be any text.
func variablesText(in *record) string {
	if len(in.Variables) == 0 {
		return ""
	}
	data, _ := json.Marshal(in.Variables) // only strings
	return string(data)
}

func addVariables(in *record, object string) error {
	var given map[string]string
	if err := json.Unmarshal([]byte(object), &given); err != nil {
		return errors.New(`it is not a JSON object of texts, such as {"disk": "/dev/sda"}; in a spreadsheet, you can give each a column variables.NAME`)
	}
	putVariables(in, given)
	return nil
}

func putVariables(in *record, given map[string]string) {
	if in.Variables == nil {
		in.Variables = map[string]string{}
	}
	maps.Copy(in.Variables, given)
}

// editVariables also takes a JSON object, and the empty text, which removes them all.
func editVariables(in *record, edits []string) error {
	for _, edit := range edits {
		switch name, value, hasValue := strings.Cut(edit, "="); {
		case edit == "":
			in.Variables = nil
		case strings.HasPrefix(edit, "{"):
			if err := addVariables(in, edit); err != nil {
				return err
			}
		case hasValue:
			putVariables(in, map[string]string{name: value})
		case strings.HasSuffix(edit, "-"):
			delete(in.Variables, strings.TrimSuffix(edit, "-"))
		default:
			return fmt.Errorf("%q is neither NAME=VALUE nor NAME-", edit)
		}
	}
	return nil
}

// diffVariables leaves out the variables that have not changed.
func diffVariables(a, b *record) (before, after string) {
	return diffLists(labelsOnlyIn(a.Variables, b.Variables), labelsOnlyIn(b.Variables, a.Variables))
}
