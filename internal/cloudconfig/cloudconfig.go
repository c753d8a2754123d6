// Package cloudconfig reads the shim's configuration file.
package cloudconfig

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

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/apijson"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/internal/refusal"
)

// Config is a cloud-config: how to reach the daemon, and what to do with Nodes.
type Config struct {
	Connection client.Config     `yaml:",inline"`
	Settings   nodeplan.Settings `yaml:",inline"`
}

// Keys returns the file's top-level keys.
func Keys() []string {
	return slices.Sorted(maps.Keys(fieldsOf(reflect.ValueOf(new(Config)).Elem())))
}

// Parse reads a file over the defaults, and names every key that it cannot read.
// The values are judged by client.New and nodeplan.NewPlanner. Extra, unless
// empty, holds more keys; neither part overrides the other.
func Parse(file, extra []byte) (Config, error) {
	config := Config{Settings: nodeplan.DefaultSettings()}
	root, err := onlyDocument(file)
	if err != nil {
		return config, err
	}
	var bad refusal.Fields
	if len(extra) > 0 {
		more, err := onlyDocument(extra)
		if err != nil || more.Kind != yaml.MappingNode {
			return config, errors.New("--cloud-config-extra: must be YAML keys with their values, such as {adoptNodes: true}")
		}
		for pair := range slices.Chunk(more.Content, 2) {
			for own := range slices.Chunk(root.Content, 2) {
				if own[0].Value == pair[0].Value {
					bad.Add(apijson.Key(own[0].Value), "is both in the file and in --cloud-config-extra (the chart's config); keep one")
				}
			}
		}
		read(&bad, "", more, reflect.ValueOf(&config).Elem())
	}
	read(&bad, "", root, reflect.ValueOf(&config).Elem())
	return config, bad.Err(refusal.Invalid)
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			documents = append(documents, root)
		}
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("holds %d YAML documents; it needs exactly one, with keys such as servers and cluster", len(documents))
	}
	return documents[0], nil
}

// read decodes key by key, because the library's errors name Go types and not keys.
func read(bad *refusal.Fields, path string, node *yaml.Node, into reflect.Value) {
	if node.Tag == "!!null" { // most likely a template's unset value, which must not pass for the default
		bad.Add(path, "line %d has no value; give %s, or remove the key", node.Line, kindOf(into))
		return
	}
	if into.Kind() != reflect.Struct || node.Kind != yaml.MappingNode {
		if node.Decode(into.Addr().Interface()) != nil {
			bad.Add(cmp.Or(path, "the file"), "line %d must be %s", node.Line, kindOf(into))
		}
		return
	}
	fields, seen := fieldsOf(into), map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0].Value
		child := strings.TrimPrefix(path+"."+apijson.Key(key), ".")
		switch field, known := fields[key]; {
		case !known:
			bad.Add(child, "is not a setting; %s", refusal.Suggest(key, slices.Sorted(maps.Keys(fields))))
		case seen[key]:
			bad.Add(child, "is given twice; keep one")
		default:
			read(bad, child, pair[1], field)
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
	case int:
		return "a whole number"
	case time.Duration:
		return "a duration with its unit, such as 15m"
	case string:
		return "one piece of text"
	case []string:
		return "a list, such as [a, b]"
	default:
		return "keys with their values"
	}
}
