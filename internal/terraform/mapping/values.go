package mapping

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/text/duration"
)

// Values is an object of Terraform's, in the types of encoding/json. What is null or unknown is nil.
type Values = map[string]any

// FromTerraform returns the values of a configuration, a plan or a state. They are nil if it is null.
func FromTerraform(object tftypes.Value) Values {
	values, _ := decode(object).(Values)
	return values
}

func decode(value tftypes.Value) any {
	if value.IsNull() || !value.IsKnown() {
		return nil
	}
	var (
		text   string
		isTrue bool
		number big.Float
		items  []tftypes.Value
		byKey  map[string]tftypes.Value
	)
	switch value.Type().(type) {
	case tftypes.List, tftypes.Set:
		_ = value.As(&items) // each conversion is to the value's own type
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = decode(item)
		}
		return list
	case tftypes.Map, tftypes.Object:
		_ = value.As(&byKey)
		values := Values{}
		for key, item := range byKey {
			values[key] = decode(item)
		}
		return values
	}
	switch {
	case value.As(&text) == nil:
		return text
	case value.As(&isTrue) == nil:
		return isTrue
	default:
		_ = value.As(&number)
		float, _ := number.Float64()
		return float
	}
}

// ToTerraform returns the values as an object of that type. It leaves out those that the type lacks.
func ToTerraform(values Values, object tftypes.Type) (tftypes.Value, error) {
	encoded, err := json.Marshal(values)
	if err != nil {
		return tftypes.Value{}, err
	}
	return tftypes.ValueFromJSONWithOpts(encoded, object, tftypes.ValueFromJSONOpts{IgnoreUndefinedAttributes: true})
}

// ToMessage fills a message from the values of those attributes that stand for its fields.
func (all Attributes) ToMessage(values Values, message proto.Message) error {
	fields, err := all.toFields(values)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return apijson.Unmarshal(encoded, message)
}

func (all Attributes) toFields(values Values) (fields Values, err error) {
	fields = Values{}
	for _, a := range all {
		if a.field == nil || values[a.Name] == nil {
			continue
		}
		fields[a.Name], err = a.toField(values[a.Name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.Name, err)
		}
	}
	return fields, nil
}

func (a *Attribute) toField(value any) (_ any, err error) {
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = a.toField(value[i])
		}
		return list, err
	case Values:
		if a.children != nil {
			return a.children.toFields(value)
		}
		given := maps.Clone(value)
		maps.DeleteFunc(given, func(_ string, item any) bool { return item == nil })
		return given, nil
	case string:
		if a.field.Message() != nil && a.field.Message().FullName() == "google.protobuf.Duration" {
			parsed, err := duration.Parse(value)
			return fmt.Sprintf("%.9fs", parsed.Seconds()), err
		}
	}
	return value, nil
}

// FromMessage returns the values of those attributes whose fields are set.
func (all Attributes) FromMessage(message proto.Message) Values {
	return all.pick(valuesOf(message, protojson.MarshalOptions{UseProtoNames: true}))
}

// Everything returns all of a message's values. A text, a list or a map that is not set is empty, and not null.
func Everything(message proto.Message) Values {
	return valuesOf(message, protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true})
}

func valuesOf(message proto.Message, options protojson.MarshalOptions) (values Values) {
	encoded, _ := options.Marshal(message) // it is an answer of the daemon's, which sends the same as JSON
	_ = json.Unmarshal(encoded, &values)
	return values
}

func (all Attributes) pick(values Values) Values {
	picked := Values{}
	for _, a := range all {
		value := values[a.Name]
		if object, ok := value.(Values); ok && a.children != nil {
			if inner := a.children.pick(object); len(inner) > 0 {
				picked[a.Name] = inner
			}
		} else if value != nil && a.field != nil {
			picked[a.Name] = value
		}
	}
	return picked
}

// FieldName returns the API's name of an attribute's field, such as userData.
func (a *Attribute) FieldName() string { return a.field.JSONName() }

// Text returns a string among the values, or "".
func Text(values Values, name string) string {
	text, _ := values[name].(string)
	return text
}
