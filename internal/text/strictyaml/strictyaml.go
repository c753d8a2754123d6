// Package strictyaml reads settings into a struct, and names every key that it
// cannot read. The library's own errors name Go types, and quote values, which may be secret.
package strictyaml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
)

// Document returns the root of a file that holds one document.
func Document(data []byte) (*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && strings.Contains(err.Error(), "unknown anchor") {
			return nil, errors.New("a value starts with *, which YAML takes for a reference; put it in quotes")
		}
		if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			documents = append(documents, root)
		}
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("holds %d YAML documents; it needs exactly one", len(documents))
	}
	return documents[0], nil
}

// Keys returns the keys of the struct that into points to.
func Keys(into any) []string { return slices.Sorted(maps.Keys(fieldsOf(reflect.ValueOf(into).Elem()))) }

// Read sets the fields that the node has, and adds its problems under path.
func Read(bad *refusal.Fields, path string, node *yaml.Node, into any) {
	target := reflect.ValueOf(into).Elem()
	switch {
	case node.Tag == "!!null": // probably a template's unset value, so using the default would hide a mistake
		bad.Add(path, "line %d has no value; give %s, or remove the key", node.Line, kindOf(target))
		return
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		bad.Add(path, "line %d starts with !, which YAML would drop; put the value in quotes", node.Line)
		return
	case target.Kind() != reflect.Struct || node.Kind != yaml.MappingNode:
		if err := node.Decode(into); err != nil {
			bad.Add(cmp.Or(path, "the file"), "line %d must be %s", node.Line, kindOf(target))
		}
		return
	}
	fields, seen := fieldsOf(target), map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0].Value
		child := strings.TrimPrefix(path+"."+apijson.Key(key), ".")
		switch field, known := fields[key]; {
		case !known && pair[1].Tag == "!!null":
			// The word is not quoted. In {password: ab,cd}, YAML takes the end of the password for a key.
			bad.Add(cmp.Or(path, "the file"),
				"line %d has a word that is not a setting; if it is part of a value, put that in quotes", pair[0].Line)
		case !known:
			bad.Add(child, "is not a setting; %s", refusal.Suggest(key, slices.Sorted(maps.Keys(fields))))
		case seen[key]:
			bad.Add(child, "is given twice; keep one")
		default:
			Read(bad, child, pair[1], field.Addr().Interface())
		}
		seen[key] = true
	}
}

func fieldsOf(v reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for field, value := range v.Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key == "" {
			maps.Copy(fields, fieldsOf(value))
		} else {
			fields[key] = value
		}
	}
	return fields
}

func kindOf(v reflect.Value) string {
	switch v.Interface().(type) {
	case bool:
		return "true or false"
	case int, int32, *int32:
		return "a whole number"
	case time.Duration, *time.Duration:
		return "a duration with its unit, such as 15m"
	case string:
		return "one piece of text"
	case []string:
		return "a list, such as [a, b]"
	default:
		return "keys with their values"
	}
}
