package fields

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has the fields that are written key by key: labels, variables and taints.

// Label returns the column labels.KEY, which holds the value of one label.
func Label(key string) *Field {
	return &Field{
		Path: "labels", Column: "labels." + key,
		text: func(in *record) string { return in.Labels[key] },
		set:  func(in *record, value string) error { return addLabel(in, key+"="+value) },
	}
}

func labelItems(in *record) []string { return labelsOnlyIn(in.Labels, nil) }

// diffLabels leaves out the labels that have not changed.
func diffLabels(a, b *record) (before, after string) {
	return diffLists(labelsOnlyIn(a.Labels, b.Labels), labelsOnlyIn(b.Labels, a.Labels))
}

// labelsOnlyIn returns KEY=VALUE, in the order of the keys, for each label that other lacks or has another value for.
func labelsOnlyIn(labels, other map[string]string) (items []string) {
	if len(labels) == 0 || maps.Equal(labels, other) {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if value, ok := other[key]; !ok || value != labels[key] {
			items = append(items, key+"="+labels[key])
		}
	}
	return items
}

func addLabel(in *record, item string) error {
	key, value, ok := strings.Cut(item, "=")
	if !ok {
		return fmt.Errorf("%s is not KEY=VALUE", refusal.Quote(item))
	}
	if in.Labels == nil {
		in.Labels = map[string]string{}
	}
	in.Labels[key] = value
	return nil
}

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

// addVariableFlag also takes a JSON object.
func addVariableFlag(in *record, item string) error {
	if strings.HasPrefix(item, "{") {
		return addVariables(in, item)
	}
	name, value, hasValue := strings.Cut(item, "=")
	if !hasValue {
		return fmt.Errorf("%q is neither NAME=VALUE nor NAME-", item)
	}
	putVariables(in, map[string]string{name: value})
	return nil
}

// diffVariables leaves out the variables that have not changed.
func diffVariables(a, b *record) (before, after string) {
	return diffLists(labelsOnlyIn(a.Variables, b.Variables), labelsOnlyIn(b.Variables, a.Variables))
}

// TaintTexts returns each of a record's taints as KEY[=VALUE]:EFFECT.
func TaintTexts(in *record) (all []string) {
	for _, t := range in.Taints {
		all = append(all, strings.TrimSuffix(t.Key+"="+t.Value, "=")+":"+t.Effect)
	}
	return all
}

// parseTaint reads KEY[=VALUE][:EFFECT].
func parseTaint(text string) *musterv1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return &musterv1.Taint{Key: key, Value: value, Effect: effect}
}

func addTaint(in *record, item string) error {
	in.Taints = append(in.Taints, parseTaint(item))
	return nil
}

func addTaintFlag(in *record, item string) error {
	if !strings.Contains(item, ":") {
		return fmt.Errorf("%q has no effect; write it like %s:NoSchedule", item, item)
	}
	return addTaint(in, item)
}
