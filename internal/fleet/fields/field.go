// Package fields is the one table of a record's fields. The flags of muster add and muster set, the importer's columns,
// the export and the diff are all made from it. It only converts between text and fields: the daemon checks the values.
//
// A new field of text needs one entry in All, even if it is nested:
//
//	{Path: "hardware.vendor", Column: "vendor", OnlyFromExport: true,
//		text: func(in *record) string { return in.Hardware.GetVendor() },
//		Flag: "vendor", Usage: "who made the machine"},
package fields

import (
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Field is a part of a record that can be written as one piece of text.
type Field struct {
	// Path is the field's name in the API, in an update's mask and in a diff, such as hardware.serial.
	Path string
	// OutputOnly marks a field that the daemon sets. An export leaves it out.
	OutputOnly bool

	// Column is its name in an exported table and in import's options. It is empty if the field has no column.
	Column string
	// Headings are the other names that an import knows the column by, best first. They are separated by spaces,
	// and have only lower-case letters and digits.
	Headings string
	// OnlyFromExport keeps an import from reading the column by its heading, unless muster exported the table.
	OnlyFromExport bool
	// FreeText marks a column in which people write anything. Its content never makes an import fail.
	FreeText bool

	// Flag is its flag in muster add and muster set, if it has one. Usage is that flag's help.
	Flag, Usage string

	// Either text or list reads the field. They do not use reflection, because an import calls Diff for every row.
	text func(*record) string
	list func(*record) []string

	// The others are optional. Their defaults suit a string or a list of strings.

	// set stores a value. For a list, it adds one item.
	set func(in *record, value string) error
	// setKey is for a field that is written key by key. It reads one value of the flag, such as KEY=VALUE.
	setKey func(in *record, item string) error
	// diff returns the two sides of a change, which are equal if there is none.
	diff func(a, b *record) (before, after string)

	// parents lead from the record to the message that has leaf. They are Path, resolved.
	parents []protoreflect.FieldDescriptor
	leaf    protoreflect.FieldDescriptor
}

// resolve looks up each field's Path in the proto.
func resolve(all []*Field) []*Field {
	for _, f := range all {
		message := new(record).ProtoReflect().Descriptor()
		for name := range strings.SplitSeq(f.Path, ".") {
			if f.leaf != nil {
				f.parents = append(f.parents, f.leaf)
				message = f.leaf.Message()
			}
			f.leaf = message.Fields().ByJSONName(name)
			if f.leaf == nil {
				panic("a record has no field " + f.Path)
			}
		}
	}
	return all
}

// parent returns the message that has the field. If that is absent, it creates it or else returns nil.
func (f *Field) parent(in *record, create bool) protoreflect.Message {
	message := in.ProtoReflect()
	for _, parent := range f.parents {
		if !create && !message.Has(parent) {
			return nil
		}
		message = message.Mutable(parent).Message()
	}
	return message
}

func (f *Field) clear(in *record) {
	if parent := f.parent(in, false); parent != nil {
		parent.Clear(f.leaf)
	}
}

func (f *Field) store(in *record, value string) error {
	switch {
	case f.set != nil:
		return f.set(in, value)
	case f.IsList():
		f.parent(in, true).Mutable(f.leaf).List().Append(protoreflect.ValueOfString(value))
	case value == "":
		f.clear(in)
	default:
		f.parent(in, true).Set(f.leaf, protoreflect.ValueOfString(value))
	}
	return nil
}

// IsList reports whether the field has any number of items.
func (f *Field) IsList() bool { return f.list != nil }

// IsRepeatable reports whether the field's flag may be given several times.
func (f *Field) IsRepeatable() bool { return f.IsList() || f.setKey != nil }

// Cell returns the field's text for a table.
func (f *Field) Cell(in *record) string {
	if f.IsList() {
		return strings.Join(f.list(in), " ")
	}
	return f.text(in)
}

// SetCell sets the field from a table's text. It adds to a list, since several columns may fill one.
func (f *Field) SetCell(in *record, cell string) error {
	if !f.IsList() {
		return f.store(in, cell)
	}
	for item := range strings.FieldsFuncSeq(cell, isSeparator) {
		if err := f.store(in, item); err != nil {
			return err
		}
	}
	return nil
}

// Replace makes a table's text the field's whole value.
func (f *Field) Replace(in *record, cell string) error {
	given := new(record)
	if cell != "" {
		if err := f.SetCell(given, cell); err != nil {
			return err
		}
	}
	if f.Path != "addresses" {
		f.clear(in)
		proto.Merge(in, given)
		return nil
	}
	// The new addresses take the place of the old ones of their type, and the other types stay.
	isReplaced := func(a *musterv1.Address) bool { return len(f.list(&record{Addresses: []*musterv1.Address{a}})) > 0 }
	at := slices.IndexFunc(in.Addresses, isReplaced)
	if at < 0 {
		at = len(in.Addresses)
	}
	in.Addresses = slices.Insert(slices.DeleteFunc(in.Addresses, isReplaced), at, given.Addresses...)
	return nil
}

func isSeparator(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|", r) }

// ReadFlag turns the values of the field's flag into what a write sets, and what it clears.
// A field that is not a list takes one value.
func (f *Field) ReadFlag(set *record, values ...string) (cleared []string, _ error) {
	if f.setKey == nil {
		for _, value := range values {
			if err := f.store(set, value); err != nil {
				return nil, err
			}
		}
		return []string{f.Column}, nil
	}
	for _, item := range values {
		key, removes := strings.CutSuffix(item, "-")
		if f.Path == "taints" { // kubectl takes KEY=VALUE:EFFECT- too
			taint := parseTaint(key)
			key = strings.TrimSuffix(taint.Key+":"+taint.Effect, ":")
		}
		if item == "" && f.Path == "variables" {
			cleared = append(cleared, f.Path)
		} else if removes && !strings.Contains(key, "=") {
			cleared = append(cleared, f.Path+"."+key)
		} else if err := f.setKey(set, item); err != nil {
			return nil, err
		}
	}
	return cleared, nil
}

// Columns are the fields that have a column, in the order of an export.
var Columns = slices.DeleteFunc(slices.Clone(All), func(f *Field) bool { return f.Column == "" })

// ClearOutputOnly removes what the daemon has set from a record.
func ClearOutputOnly(in *record) {
	for _, f := range All {
		if f.OutputOnly {
			f.clear(in)
		}
	}
}

// Diff describes, for people, how two versions of a record differ. Its size is
// bounded however large they are, since it is what the history stores.
func Diff(a, b *musterv1.Instance) (changes []*musterv1.FieldChange) {
	for _, f := range All {
		var before, after string
		switch {
		case f.diff != nil:
			before, after = f.diff(a, b)
		case f.text != nil:
			before, after = f.text(a), f.text(b)
		case f.list != nil:
			before, after = diffLists(f.list(a), f.list(b))
		}
		if before != after {
			changes = append(changes, &musterv1.FieldChange{Field: f.Path, OldValue: clip(before), NewValue: clip(after)})
		}
	}
	return changes
}

func diffLists(a, b []string) (before, after string) {
	if slices.Equal(a, b) {
		return "", ""
	}
	return strings.Join(a, ","), strings.Join(b, ",")
}

func noDiff(_, _ *record) (before, after string) { return "", "" }

func clip(value string) string {
	const maxText = 512
	if len(value) > maxText {
		return strings.ToValidUTF8(value[:maxText], "") + "…"
	}
	return value
}
