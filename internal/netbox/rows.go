package netbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// defaultFields has the field that a column is read into, unless --map says otherwise.
var defaultFields = map[string]string{
	"name": "name", "primary_ip4": "ip", "primary_ip6": "ip", "macs": "macs", "serial": "serial", "device_type": "instanceType",
	"rack": "rack", "position": "rackUnit", "oob_ip": "bmc", "site": "zone", "region": "region",
	"uplinks": "uplinks", "bond_mode": "bondMode",
}

// derivedColumns come from other objects than the machine, which NetBox may hide.
var derivedColumns = []string{"macs", "region", "uplinks", "bond_mode"}

// inService are the statuses with which a machine gets a record. With any other, it only keeps one up to date.
var inService = []string{"active", "staged"}

const (
	// tagPrefix begins the labels that --map labels=tags gives. The sync owns those, and no others.
	tagPrefix = "tags.netbox/"
	// tagLabels is the column that stands for tags in that case.
	tagLabels = "tags as labels"
)

// Rules say what becomes of NetBox's machines.
type Rules struct {
	importer.Options
	// Prune retires the record of a machine that NetBox no longer has.
	Prune bool
	// RetireStatuses retire the record of a machine that has one of them.
	RetireStatuses []string
}

// Check returns an error if the rules are wrong whatever NetBox has.
func (r Rules) Check() error {
	for _, status := range r.RetireStatuses {
		if slices.Contains(inService, status) || status == "" {
			return fmt.Errorf("--retire-status: %s would retire machines in service; use one such as decommissioning", refusal.Quote(status))
		}
	}
	for _, field := range []string{"id", "externalId", "source", "state"} {
		if r.assigns(field) {
			return fmt.Errorf("a sync sets %s by itself; leave it out of --map and --set", field)
		}
	}
	return r.Options.Check()
}

// assigns reports whether --map or --set names a field.
func (r Rules) assigns(field string) bool {
	return slices.ContainsFunc(slices.Concat(r.Map, r.Set), func(assignment string) bool {
		named, _ := importer.SplitAssignment(assignment)
		return named == field
	})
}

// CheckStatuses returns an error if NetBox knows one of RetireStatuses for none of these kinds.
func (r Rules) CheckStatuses(ctx context.Context, c *Client, kinds []Kind) error {
	for _, status := range r.RetireStatuses {
		var err error
		for _, kind := range kinds {
			_, err = c.count(ctx, kind.path, url.Values{"status": {status}})
			if !hasStatus(err, http.StatusBadRequest) {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("--retire-status: %w", err)
		}
	}
	return nil
}

// Rows turns a listing into the rows of an import with follow.
func (r Rules) Rows(listing *Listing) (*importer.File, error) {
	options, tagColumns := r.withTagColumns()
	rows := make([]importer.SourceRow, len(listing.Machines))
	for i, m := range listing.Machines {
		addTagColumns(m.Columns, tagColumns)
		rows[i] = importer.SourceRow{Location: strings.TrimSuffix(m.ExternalID+" "+m.Columns["name"], " "), Cells: m.Columns}
	}
	file, err := importer.ReadSource("NetBox", rows, defaultFields, options)
	if err != nil {
		return nil, err
	}
	if file.NoMatch != "" {
		return nil, errors.New(file.NoMatch)
	}
	if i := slices.Index(file.Replace, "labels"); i >= 0 && slices.Contains(tagColumns, tagLabels) {
		file.Replace[i] = "labels." + tagPrefix + "*"
	}
	unknown := r.unknownFields(listing)
	for i, row := range file.Rows {
		m := listing.Machines[i]
		row.Keep = append(row.Keep, unknown...)
		row.Instance.ExternalId = m.ExternalID
		switch status := m.Columns["status"]; {
		case slices.Contains(r.RetireStatuses, status):
			row.Filtered, row.Intent = false, musterv1.ImportRow_RETIRE
		case !slices.Contains(inService, status) || m.Columns["name"] == "": // without a name it is usually a patch panel
			row.Intent = musterv1.ImportRow_UPDATE_ONLY
		}
	}
	file.Report = slices.Concat(file.Report, listing.Notes)
	return file, nil
}

// unknownFields returns the fields whose column no machine has. They must not be taken for fields that are no longer mapped.
func (r Rules) unknownFields(listing *Listing) (fields []string) {
	for _, column := range derivedColumns {
		field := defaultFields[column]
		isKnown := slices.ContainsFunc(listing.Machines, func(m Machine) bool {
			_, given := m.Columns[column]
			return given
		})
		if !isKnown && !r.assigns(field) {
			fields = append(fields, field)
		}
	}
	return fields
}

// withTagColumns returns the options, and the columns made from tags that they use.
func (r Rules) withTagColumns() (options importer.Options, columns []string) {
	options = r.Options
	options.Map = slices.Clone(r.Map)
	for i, assignment := range options.Map {
		field, column := importer.SplitAssignment(assignment)
		if field == "labels" && column == "tags" {
			options.Map[i], columns = "labels="+tagLabels, append(columns, tagLabels)
		} else if strings.HasPrefix(column, "tag_") {
			columns = append(columns, column)
		}
	}
	return options, columns
}

// addTagColumns makes a tag's column even if no machine has that tag, so that the last one to lose it loses its label too.
func addTagColumns(cells map[string]string, columns []string) {
	list, given := cells["tags"]
	if !given {
		return
	}
	tags := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for _, column := range columns {
		cells[column] = ""
		for _, tag := range tags {
			switch column {
			case tagLabels:
				cells[column] += tagPrefix + strings.Trim(tag, "-_") + "=true "
			case "tag_" + tag:
				cells[column] = "true"
			}
		}
	}
}

// RowsOfMissing returns a row for each of the source's externalIds that the listing lacks. Such a machine may only have
// left the filters, so NetBox is asked for each one. If it gives no answer for some, their rows change nothing, and the
// error comes with all the rows.
func (r Rules) RowsOfMissing(ctx context.Context, c *Client, listing *Listing, known []string) (
	rows []*musterv1.ImportRow, notes []string, _ error,
) {
	listed := map[string]bool{}
	for _, m := range listing.Machines {
		listed[m.ExternalID] = true
	}
	var group errgroup.Group
	group.SetLimit(4)
	for _, externalID := range known {
		if listed[externalID] {
			continue
		}
		// A filtered row changes nothing, and keeps other rows from taking its record.
		row := &musterv1.ImportRow{Location: externalID, Instance: &musterv1.Instance{ExternalId: externalID}, Filtered: true}
		rows = append(rows, row)
		kindName, number, _ := strings.Cut(externalID, "/")
		kind := slices.IndexFunc(listing.Kinds, func(k Kind) bool { return k.Name == kindName })
		id, err := strconv.ParseInt(number, 10, 64)
		if kind < 0 || err != nil {
			continue
		}
		group.Go(func() error {
			status, err := c.Status(ctx, listing.Kinds[kind], id)
			if err != nil {
				return fmt.Errorf("the record of %s stays as it is: %w", externalID, err)
			}
			row.Deleted = status == ""
			if row.Deleted && r.Prune || slices.Contains(r.RetireStatuses, status) {
				row.Filtered, row.Intent = false, musterv1.ImportRow_RETIRE
			}
			return nil
		})
	}
	err := group.Wait()
	var kept []string
	for _, row := range rows {
		if row.Filtered {
			kept = append(kept, row.Location)
		}
	}
	if len(kept) > 0 {
		notes = append(notes, fmt.Sprintf("%d records of this source are not in the listing, and stay as they are, such as that of %s. "+
			"--prune retires those that NetBox has deleted, unless it lists none of their kind.", len(kept), kept[0]))
	}
	return rows, notes, err
}
