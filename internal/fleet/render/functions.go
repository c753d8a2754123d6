package render

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"text/template"
)

// functions replaces each of Go's own functions that can make a text longer, so that those are bounded too.
func (r *run) functions() template.FuncMap {
	toBase64 := func(value any) string { return base64.StdEncoding.EncodeToString([]byte(unquoted(value))) }
	return template.FuncMap{
		"raw":     r.ofOne(unquoted),
		"shell":   r.ofOne(r.shell),
		"json":    r.ofOne(r.json),
		"base64":  r.ofOne(toBase64),
		"dataURL": r.ofOne(func(value any) string { return "data:;base64," + toBase64(value) }),
		"indent":  r.indent,
		"join":    r.join,
		"default": func(fallback, value any) any {
			if isSet, _ := template.IsTrue(value); isSet {
				return value
			}
			return fallback
		},
		"printf": r.printf, "print": r.ofMany(fmt.Sprint), "println": r.ofMany(fmt.Sprintln),
		"html": r.ofMany(template.HTMLEscaper), "js": r.ofMany(template.JSEscaper),
		"urlquery": r.ofOne(func(value any) string { return percentEncode(unquoted(value)) }),
	}
}

func (r *run) ofOne(f func(any) string) func(any) (string, error) {
	bounded := r.ofMany(func(values ...any) string { return f(values[0]) })
	return func(value any) (string, error) { return bounded(value) }
}

// ofMany bounds a function whose result is at most a few times as long as its arguments.
func (r *run) ofMany(f func(...any) string) func(...any) (string, error) {
	return func(values ...any) (string, error) {
		if err := r.spendOn(1, values); err != nil {
			return "", err
		}
		return f(values...), nil
	}
}

func (r *run) shell(value any) string {
	if r.isScript {
		return quoteScript(unquoted(value))
	}
	word := quoteShell(unquoted(value))
	r.shellWords[word] = true
	return word
}

func (r *run) json(value any) string {
	text, _ := json.Marshal(value) // a template has no value that JSON lacks
	switch {
	case r.isScript:
		return quoteScript(string(text))
	case reflect.ValueOf(value).Kind() == reflect.String:
		return quoteJSON(unquoted(value))
	default:
		return string(text)
	}
}

func (r *run) indent(spaces int, value any) (string, error) {
	const most = 100
	if spaces < 0 || spaces > most {
		return "", fmt.Errorf("indent takes 0 to %d spaces", most)
	}
	text, pad := fmt.Sprint(value), strings.Repeat(" ", spaces)
	if err := r.spend(len(text) + spaces*strings.Count(text, "\n")); err != nil {
		return "", err
	}
	return pad + strings.ReplaceAll(text, "\n", "\n"+pad), nil
}

func (r *run) join(separator string, list any) (string, error) {
	v := reflect.ValueOf(list)
	if v.Kind() != reflect.Slice {
		return "", errors.New("join takes a list")
	}
	if err := r.spendOn(max(v.Len(), 1), []any{separator, list}); err != nil {
		return "", err
	}
	items := make([]string, v.Len())
	for i := range items {
		items[i] = fmt.Sprint(v.Index(i))
	}
	return strings.Join(items, separator), nil
}

// paddedVerb matches a width or a precision with which printf would make much out of little.
var paddedVerb = regexp.MustCompile(`%[-+# .\d\[\]]*(\*|\d{3})`)

// printf takes free text as it is stored, and then its result is free text too.
func (r *run) printf(format string, values ...any) (any, error) {
	if paddedVerb.MatchString(strings.ReplaceAll(format, "%%", "")) {
		return "", errors.New("printf takes a width of at most 99")
	}
	const mostPadding = 99
	verbs := strings.Count(format, "%")
	if err := errors.Join(r.spend(len(format)+verbs*mostPadding), r.spendOn(max(verbs, 1), values)); err != nil {
		return "", err
	}
	isFreeText := false
	for i, value := range values {
		switch value.(type) {
		case string, []string, int, int64, float64, bool:
		case address, taint:
			values[i] = fmt.Sprint(value)
		default:
			values[i], isFreeText = unquoted(value), true
		}
	}
	switch text := fmt.Sprintf(format, values...); {
	case !isFreeText:
		return text, nil
	case r.isScript:
		return scriptText(text), nil
	default:
		return documentText(text), nil
	}
}
