package netbox

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// An object is one of NetBox's, as JSON. Its methods return the zero value for what it lacks.
type object map[string]any

func (o object) id() int64 {
	id, _ := o["id"].(float64)
	return int64(id)
}

func (o object) object(key string) object {
	inner, _ := o[key].(map[string]any)
	return inner
}

// text follows keys to a value.
func (o object) text(keys ...string) string {
	for _, key := range keys[:len(keys)-1] {
		o = o.object(key)
	}
	return textOf(o[keys[len(keys)-1]])
}

// texts returns one member of each object in a list.
func (o object) texts(list, key string) (all []string) {
	items, _ := o[list].([]any)
	for _, item := range items {
		member, _ := item.(map[string]any)
		all = append(all, object(member).text(key))
	}
	return all
}

// textOf also reads a custom field, which may be a number, a list, or another object.
func textOf(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case bool:
		return strconv.FormatBool(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case map[string]any:
		return cmp.Or(textOf(v["slug"]), textOf(v["address"]), textOf(v["name"]), textOf(v["value"]))
	case []any:
		var parts []string
		for _, item := range v {
			parts = append(parts, textOf(item))
		}
		return strings.Join(parts, ",")
	default:
		return ""
	}
}

// columnPaths has each column, and where its value is. A machine has the column if it has the first key.
var columnPaths = map[string][]string{
	"name": {"name"}, "status": {"status", "value"}, "serial": {"serial"}, "asset_tag": {"asset_tag"},
	"site": {"site", "slug"}, "location": {"location", "slug"}, "rack": {"rack", "name"},
	"device_type": {"device_type", "model"}, "manufacturer": {"device_type", "manufacturer", "slug"},
	"role": {"role", "slug"}, "tenant": {"tenant", "slug"}, "platform": {"platform", "slug"}, "cluster": {"cluster", "name"},
	"primary_ip4": {"primary_ip4", "address"}, "primary_ip6": {"primary_ip6", "address"}, "oob_ip": {"oob_ip", "address"},
	"description": {"description"}, "comments": {"comments"},
}

// A machine is a device or a virtual machine, of which only the columns are kept.
type machine struct {
	number, siteID int64
	// interfaceCount is negative if NetBox does not give it.
	interfaceCount int
	columns        map[string]string
}

func (m machine) id() int64 { return m.number }

func (m *machine) UnmarshalJSON(data []byte) error {
	var o object
	if err := json.Unmarshal(data, &o); err != nil {
		return err
	}
	*m = machine{number: o.id(), siteID: o.object("site").id(), interfaceCount: -1, columns: map[string]string{}}
	if count, given := o["interface_count"].(float64); given {
		m.interfaceCount = int(count)
	}
	if _, given := o["role"]; !given && o["device_role"] != nil { // its name before 3.6
		o["role"] = o["device_role"]
	}
	for column, path := range columnPaths {
		if _, given := o[path[0]]; given {
			m.columns[column] = o.text(path...)
		}
	}
	if _, given := o["position"]; given { // it may be a half unit
		m.columns["position"], _, _ = strings.Cut(o.text("position"), ".")
	}
	if _, given := o["tags"]; given {
		m.columns["tags"] = strings.Join(slices.Sorted(slices.Values(o.texts("tags", "slug"))), ",")
	}
	for key, value := range o.object("custom_fields") {
		m.columns["cf_"+key] = textOf(value)
	}
	return nil
}
