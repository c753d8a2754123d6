package netbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Kind is devices or virtual machines.
type Kind struct {
	// Name begins the externalId of its machines.
	Name                       string
	noun, path                 string
	interfacesPath, parentName string
}

// Kinds has both.
var Kinds = []Kind{
	{"device", "device", "dcim/devices/", "dcim/interfaces/", "device"},
	{"vm", "virtual machine", "virtualization/virtual-machines/", "virtualization/interfaces/", "virtual_machine"},
}

// A Machine is a device or a virtual machine.
type Machine struct {
	// ExternalID is such as device/7.
	ExternalID string
	// Columns lacks those about which NetBox has not spoken, such as a virtual machine's rack.
	Columns map[string]string
}

// A Listing is all the machines that pass the filters.
type Listing struct {
	Machines []Machine
	// Kinds has those of which there is at least one machine. An empty answer may come from a narrowed permission.
	Kinds []Kind
	Notes []string
}

// Read returns the machines of some kinds. A kind that lacks one of the filters is left out.
func (c *Client) Read(ctx context.Context, kinds []Kind, filters url.Values) (*Listing, error) {
	listing := new(Listing)
	regions := &regions{client: c}
	if err := regions.readSites(ctx); err != nil {
		return nil, err
	}

	var unfilterable []string
	for _, kind := range kinds {
		total, why, err := c.tryFilters(ctx, kind, filters)
		if err != nil {
			return nil, err
		}
		if total == 0 {
			continue
		}
		if why != "" {
			unfilterable = append(unfilterable, why)
			listing.Notes = append(listing.Notes, fmt.Sprintf("warning: no %s is read, because %s", kind.noun, why))
			continue
		}
		if err := c.readKind(ctx, listing, kind, filters, regions); err != nil {
			return nil, err
		}
	}
	switch {
	case len(listing.Machines) > 0:
		return listing, nil
	case len(unfilterable) > 0:
		return nil, fmt.Errorf("%s; correct --filter", strings.Join(unfilterable, "; "))
	default:
		return nil, errors.New("NetBox lists no machine; check --filter, and the token's permissions")
	}
}

// withoutContext leaves out a machine's config context, which may be huge. NetBox 4.7 ignores exclude, and older
// releases ignore omit.
func withoutContext() url.Values {
	return url.Values{"exclude": {"config_context"}, "omit": {"config_context,local_context_data"}}
}

func (c *Client) readKind(ctx context.Context, listing *Listing, kind Kind, filters url.Values, regions *regions) error {
	query := withoutContext()
	maps.Copy(query, filters)
	objects, err := list[machine](ctx, c, kind.path, query)
	if err != nil || len(objects) == 0 {
		return err
	}
	interfaces, err := c.readInterfaces(ctx, kind, objects)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(objects, func(m machine) bool { return m.siteID == 0 && m.clusterID != 0 }) {
		if err := regions.readClusters(ctx); err != nil {
			return err
		}
	}
	var withoutRegion, withoutMACs, withoutUplinks int
	for _, m := range objects {
		if region, known := regions.of(m); known {
			m.columns["region"] = region
		} else {
			withoutRegion++
		}
		// Without the permission to view an interface, NetBox still counts it.
		own := interfaces[m.number]
		if m.interfaceCount == len(own) || m.interfaceCount < 0 && len(own) > 0 {
			m.columns["macs"] = strings.Join(own.macs(), ",")
			if !own.addBond(m.columns) {
				withoutUplinks++
			}
		} else if m.interfaceCount >= 0 {
			withoutMACs++
		}
		listing.Machines = append(listing.Machines, Machine{fmt.Sprint(kind.Name, "/", m.number), m.columns})
	}
	listing.Kinds = append(listing.Kinds, kind)
	warn := func(count int, format string) {
		if count > 0 {
			listing.Notes = append(listing.Notes, fmt.Sprintf("warning: "+format, count, kind.noun))
		}
	}
	warn(withoutRegion, "NetBox does not list the site or cluster of %d %ss, so their regions stay as they are")
	warn(withoutMACs, "NetBox does not list every interface of %d %ss, so their MACs stay as they are")
	warn(withoutUplinks, "%d %ss have a LAG whose members lack MACs of their own, or that may not carry their addresses, "+
		"so their uplinks stay as they are")
	return nil
}

// Status asks for one machine by its id, whatever the filters. It returns "" if NetBox says that there is no such machine.
func (c *Client) Status(ctx context.Context, kind Kind, id int64) (string, error) {
	var o object
	err := c.get(ctx, fmt.Sprintf("%s%d/", kind.path, id), withoutContext(), &o)
	switch {
	case hasStatus(err, http.StatusNotFound) && strings.Contains(err.Error(), `"detail"`):
		return "", nil
	case err != nil:
		return "", err
	case o.id() != id:
		return "", fmt.Errorf("NetBox answers with another object than the %s %d", kind.noun, id)
	default:
		return cmp.Or(o.text("status", "value"), "unknown"), nil
	}
}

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
	number, siteID, clusterID int64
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
	*m = machine{number: o.id(), interfaceCount: -1, columns: map[string]string{}}
	m.siteID, m.clusterID = o.object("site").id(), o.object("cluster").id()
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
