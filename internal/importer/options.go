package importer

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
)

// Options say how a file is read. They are the values of muster import's flags, as they were typed.
type Options struct {
	Map   []string // FIELD=COLUMN
	Set   []string // FIELD=VALUE, for rows that lack the field
	Where []string // COLUMN=VALUE or COLUMN!=VALUE
	Only  []string // FIELD
	// Format is found from the content if it is empty.
	Format string
	// Encoding is that of a text file without a byte order mark; see Encodings. Empty means UTF-8.
	Encoding string
	// Replace makes the file the whole truth for the fields that it has.
	Replace bool
	// ForApproval reads a rack's sheet, in which uplinks, bondMode and rackUnit are muster's.
	ForApproval bool
	// Uploaded is for a file that the daemon reads. Only small spreadsheets are taken, and no other program is ever run.
	Uploaded bool
	// Path is the file's path, unless it is a pipe. Ansible finds variables beside it.
	Path string
}

// A reader reads a file. Its other fields are those Options that need parsing.
type reader struct {
	Options
	mapped   []assignment // --map
	defaults []assignment // --set
	where    []condition
	// only is empty without --only. With it, the fields of --set are written too, so they are included.
	only []*fields.Field
	// format may be nil.
	format   *format
	encoding encoding.Encoding
}

type assignment struct {
	field *fields.Field
	text  string // a column's heading, or a value
}

func newReader(options Options) (*reader, error) {
	r := &reader{Options: options}
	var bad refusal.Fields
	if i := slices.IndexFunc(formats, func(f format) bool { return strings.EqualFold(f.name, options.Format) }); i >= 0 {
		r.format = &formats[i]
	} else if options.Format != "" {
		bad.Add("--format", "%s is not a format; use one of %s", refusal.Quote(options.Format), FormatNames())
	}
	r.Encoding = cmp.Or(options.Encoding, Encodings[0].Name)
	r.encoding, _ = htmlindex.Get(r.Encoding)
	if r.encoding == nil {
		bad.Add("--encoding", "%s is not an encoding; use a name such as utf-8, windows-1251 or shift_jis", refusal.Quote(options.Encoding))
	}
	findField := func(flag, name string) *fields.Field {
		f, _ := fieldNamed(name)
		if f == nil {
			bad.Add(flag, "%s is not a field; %s", refusal.Quote(name), refusal.Suggest(name, exportHeader()))
		}
		return f
	}
	split := func(flag, typed string) (string, string) {
		left, right, ok := strings.Cut(typed, "=")
		if !ok || flag == "--set" && strings.TrimSpace(right) == "" {
			bad.Add(flag, "%s needs an = and something after it; see --help", refusal.Quote(typed))
		}
		return strings.TrimSpace(left), strings.TrimSpace(right)
	}

	for _, typed := range options.Map {
		name, heading := split("--map", typed)
		r.mapped = append(r.mapped, assignment{findField("--map", name), heading})
		if secretHeading.MatchString(heading) && !strings.HasPrefix(heading, "tag_") { // a tag's column is true or blank
			bad.Add("--map", "%s looks like a column of passwords, which muster never stores", refusal.Quote(heading))
		}
	}
	for _, typed := range options.Set {
		name, value := split("--set", typed)
		r.defaults = append(r.defaults, assignment{findField("--set", name), value})
	}
	for _, typed := range options.Where {
		heading, value := split("--where", typed)
		heading, negated := strings.CutSuffix(heading, "!")
		r.where = append(r.where, condition{heading, value, negated})
	}
	for _, name := range options.Only {
		r.only = append(r.only, findField("--only", name))
	}
	if len(r.only) > 0 {
		for _, d := range r.defaults {
			r.only = append(r.only, d.field)
		}
	}
	return r, bad.Err(refusal.Invalid)
}

// SplitAssignment takes a value of --map or --set apart, as Read does. field is the field's own name, however it was
// spelled, or "" if there is no such field.
func SplitAssignment(typed string) (field, text string) {
	name, text, _ := strings.Cut(typed, "=")
	if f, _ := fieldNamed(name); f != nil {
		field = f.Column
	}
	return field, strings.TrimSpace(text)
}

// writes reports whether --only lets a field be written. "labels" includes each labels.KEY.
func (r *reader) writes(f *fields.Field) bool {
	return len(r.only) == 0 || slices.ContainsFunc(r.only, func(allowed *fields.Field) bool {
		return allowed.Column == f.Column || allowed.Column == f.Path && sharesPath(f)
	})
}

// A condition is one --where.
type condition struct {
	heading, value string
	negated        bool
}

var dashes = strings.NewReplacer(" ", "-", "_", "-")

// valueIsIn reports whether the value is the cell, or an item of a list in the cell.
// "Core Switch" and core_switch are the same value.
func (c condition) valueIsIn(cell string) bool {
	same := func(text string) bool {
		return strings.EqualFold(dashes.Replace(cleanCell(text)), dashes.Replace(c.value))
	}
	return same(cell) || slices.ContainsFunc(strings.Split(cell, ","), same)
}

// A rowFilter has the conditions for each column of a sheet.
type rowFilter map[int][]condition

func newRowFilter(s *sheet, conditions []condition) (rowFilter, error) {
	filter := rowFilter{}
	for _, c := range conditions {
		column, err := s.findColumn("--where", c.heading)
		if err != nil {
			return nil, err
		}
		filter[column] = append(filter[column], c)
	}
	return filter, nil
}

// accepts reports whether each column has one of the values that are wanted in it, and none of the negated ones.
func (f rowFilter) accepts(e entry) bool {
	for column, conditions := range f {
		wanted, found := false, false
		for _, c := range conditions {
			has := c.valueIsIn(e.cell(column))
			if c.negated && has {
				return false
			}
			wanted, found = wanted || !c.negated, found || has
		}
		if wanted && !found {
			return false
		}
	}
	return true
}
