package netbox

import (
	"cmp"
	"context"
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
	sites, err := list[object](ctx, c, "dcim/sites/", url.Values{"fields": {"id,region"}})
	if err != nil {
		return nil, err
	}
	regions := map[int64]string{}
	for _, site := range sites {
		regions[site.id()] = site.text("region", "slug")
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

func (c *Client) readKind(ctx context.Context, listing *Listing, kind Kind, filters url.Values, regions map[int64]string) error {
	query := url.Values{"exclude": {"config_context"}}
	maps.Copy(query, filters)
	objects, err := list[machine](ctx, c, kind.path, query)
	if err != nil || len(objects) == 0 {
		return err
	}
	interfaces, err := c.readInterfaces(ctx, kind, objects)
	if err != nil {
		return err
	}
	withoutMACs, withoutRegion := 0, 0
	for _, m := range objects {
		if region, known := regions[m.siteID]; known || m.siteID == 0 {
			m.columns["region"] = region
		} else {
			withoutRegion++
		}
		// Without the permission to view an interface, NetBox still counts it.
		own := interfaces[m.number]
		if m.interfaceCount == own.count || m.interfaceCount < 0 && own.count > 0 {
			m.columns["macs"] = strings.Join(own.macs, ",")
		} else if m.interfaceCount >= 0 {
			withoutMACs++
		}
		listing.Machines = append(listing.Machines, Machine{fmt.Sprint(kind.Name, "/", m.number), m.columns})
	}
	listing.Kinds = append(listing.Kinds, kind)
	if withoutRegion > 0 {
		listing.Notes = append(listing.Notes, fmt.Sprintf("warning: NetBox does not list the site of %d %ss, so their regions stay as they are", withoutRegion, kind.noun))
	}
	if withoutMACs > 0 {
		listing.Notes = append(listing.Notes, fmt.Sprintf("warning: NetBox does not list every interface of %d %ss, so their MACs stay as they are", withoutMACs, kind.noun))
	}
	return nil
}

type interfaces struct {
	count int
	macs  []string
}

// readInterfaces asks by machine, because the switches have most of a NetBox's interfaces.
func (c *Client) readInterfaces(ctx context.Context, kind Kind, machines []machine) (map[int64]interfaces, error) {
	const idsInOneURL = 100 // gunicorn takes 4 KiB
	byMachine := map[int64]interfaces{}
	for some := range slices.Chunk(machines, idsInOneURL) {
		query := url.Values{"fields": {"id,mac_address,mac_addresses,mgmt_only," + kind.parentName}}
		for _, m := range some {
			query.Add(kind.parentName+"_id", strconv.FormatInt(m.number, 10))
		}
		all, err := list[object](ctx, c, kind.interfacesPath, query)
		if err != nil {
			return nil, err
		}
		for _, nic := range all {
			parent := nic.object(kind.parentName).id()
			own := byMachine[parent]
			own.count++
			// From 4.2 on, mac_address is empty unless one of an interface's MACs is marked as its primary.
			mac := strings.ToLower(cmp.Or(nic.text("mac_address"), append(nic.texts("mac_addresses", "mac_address"), "")[0]))
			if mac != "" && nic.text("mgmt_only") != "true" && !slices.Contains(own.macs, mac) {
				own.macs = append(own.macs, mac)
			}
			byMachine[parent] = own
		}
	}
	return byMachine, nil
}

// Status asks for one machine by its id, whatever the filters. It returns "" if NetBox says that there is no such machine.
func (c *Client) Status(ctx context.Context, kind Kind, id int64) (string, error) {
	var o object
	err := c.get(ctx, fmt.Sprintf("%s%d/", kind.path, id), url.Values{"exclude": {"config_context"}}, &o)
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
