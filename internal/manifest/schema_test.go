package manifest

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/reflect/protoreflect"
	"sigs.k8s.io/yaml"
)

var updateSchema = flag.Bool("update-schema", false, "write the JSON Schema of manifests")

const schemaPath = "../../docs/reference/manifest.schema.json"

type object = map[string]any

// commentOf reads a field's comment from its .proto file, since the compiled descriptors have none.
func commentOf(t *testing.T, field protoreflect.FieldDescriptor) string {
	source, err := os.ReadFile(filepath.Join("../../proto", field.ParentFile().Path()))
	must(t, err)
	_, body, _ := strings.Cut(string(source), "message "+string(field.Parent().Name())+" {")
	found := regexp.MustCompile(`(?m)((?:^  //.*\n)*)^  \w.* ` + string(field.Name()) + ` = \d+`).FindStringSubmatch(body)
	return strings.Join(strings.Fields(strings.ReplaceAll(found[1], "  //", "")), " ")
}

func (k kind) messageSchema(t *testing.T, parent string, message protoreflect.MessageDescriptor) object {
	properties := object{}
	for _, field := range k.fieldsAt(parent, message) {
		name, schema := field.JSONName(), object{"type": []string{"string", "number"}}
		switch {
		case field.IsMap():
			schema = object{"type": "object", "additionalProperties": schema}
		case isDuration(field):
			schema = object{"type": "string", "pattern": `^([0-9.]+ *(d|h|m|s|ms) *)+$`}
		case field.Message() != nil:
			schema = k.messageSchema(t, join(parent, name), field.Message())
		case field.Kind() == protoreflect.BoolKind:
			schema = object{"type": "boolean"}
		case field.Kind() == protoreflect.Int32Kind:
			schema = object{"type": "integer"}
		}
		if field.IsList() {
			schema = object{"type": "array", "items": schema}
		}
		if comment := commentOf(t, field); comment != "" {
			schema["description"] = comment
		}
		if name == "state" {
			schema = object{"enum": []string{"ACTIVE", "RETIRED"}, "description": "RETIRED retires the machine. ACTIVE approves a pending one."}
		}
		properties[name] = schema
		if k.hasFiles() && slices.Contains(profileFiles, name) {
			properties[name+fileSuffix] = object{"type": "string", "description": "The path of " + name + ", relative to this file."}
		}
	}
	return object{"type": "object", "properties": properties, "additionalProperties": false}
}

func TestTheSchemaIsCurrent(t *testing.T) {
	var names []string
	var cases []object
	for _, k := range kinds {
		schema := k.messageSchema(t, "", k.field.Message())
		schema["properties"].(object)[kindKey], schema["properties"].(object)[schemaKey] = true, true
		isKind := object{"properties": object{kindKey: object{"const": k.name}}, "required": []string{kindKey}}
		names, cases = append(names, k.name), append(cases, object{"if": isKind, "then": schema})
	}
	one := object{"$ref": "#/definitions/manifest"}
	want, err := json.MarshalIndent(object{
		"$schema": "http://json-schema.org/draft-07/schema#", "$comment": "Generated from the protos by make generate. Do not edit.",
		"title": "A manifest of muster apply, or a list of them",
		"if":    object{"type": "array"}, "then": object{"items": one}, "else": one,
		"definitions": object{"manifest": object{
			"type": "object", "required": []string{kindKey, "name"}, "properties": object{kindKey: object{"enum": names}}, "allOf": cases,
		}},
	}, "", "  ")
	must(t, err)
	want = append(want, '\n')
	if *updateSchema {
		must(t, os.WriteFile(schemaPath, want, 0o644))
	}
	if got, _ := os.ReadFile(schemaPath); !bytes.Equal(got, want) {
		t.Errorf("%s is stale; run make generate", schemaPath)
	}
}

func TestTheSchemaTakesTheExamplesAndNoMistakes(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	must(t, err)
	validate := func(document string) error {
		var value any
		must(t, yaml.Unmarshal([]byte(document), &value))
		return schema.Validate(value)
	}
	examples, err := Read([]string{"../../examples/git/inventory"}, nil)
	must(t, err)
	seen := map[protoreflect.FieldDescriptor]bool{}
	for _, d := range examples {
		seen[d.ProtoReflect().WhichOneof(resourceOneof)] = true
		text, err := os.ReadFile(d.file)
		must(t, err)
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			if err := validate(document); err != nil {
				t.Errorf("%s: %v", d.file, err)
			}
		}
	}
	if len(seen) != len(kinds) {
		t.Errorf("the examples have only %d kinds", len(seen))
	}
	for _, mistake := range []string{
		"name: n1", "kind: Machine", "{kind: Node, name: n1}", "{kind: Machine, name: n1, cidr: x}", "{kind: Machine, name: n1, etag: x}",
		"[{kind: Machine, name: n1, hardware: {facts: {}}}]", "{kind: Subnet, name: a, vlan: x}", "{kind: AddressPool, name: a, hold: soon}",
	} {
		if validate(mistake) == nil {
			t.Errorf("the schema takes %s", mistake)
		}
	}
}
