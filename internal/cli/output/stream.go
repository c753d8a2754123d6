package output

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Listing yields records, and ends at its first error.
type Listing = iter.Seq2[*musterv1.Instance, error]

// incompleteMark ends the output of a listing that has failed. Its quote is never closed, which is an error in JSON,
// YAML and CSV alike. So "muster export | muster import - --prune" cannot prune by half a listing.
const incompleteMark = "\n\"error: this output is incomplete, because muster failed while writing it\n"

// PrintRecords is like PrintMessages, with the list in the form that muster list has.
func (p Printer) PrintRecords(all []*musterv1.Instance, oneName bool) error {
	if oneName && len(all) == 1 {
		return p.PrintMessage(all[0])
	}
	return p.StreamListing(ListingOf(all))
}

// ListingOf yields records that have been read already.
func ListingOf(all []*musterv1.Instance) Listing {
	return func(yield func(*musterv1.Instance, error) bool) {
		for _, in := range all {
			if !yield(in, nil) {
				return
			}
		}
	}
}

// StreamListing prints each record once the next has arrived, since an export marks its last one. It prints CSV, JSON
// lines, or a ListInstancesResponse.
func (p Printer) StreamListing(records Listing) error {
	w := bufio.NewWriter(p.Exact) // it keeps the first error of a write for Flush
	var held *musterv1.Instance
	count := 0
	for in, err := range records {
		if held != nil {
			err = cmp.Or(err, p.writeRecord(w, held, count == 1, false))
		}
		if err != nil {
			if count > 0 {
				fmt.Fprint(w, incompleteMark)
				_ = w.Flush() // the first error is the one to report
			}
			return err
		}
		held = in
		count++
	}
	if held != nil {
		if err := p.writeRecord(w, held, count == 1, true); err != nil {
			return err
		}
	}
	return errors.Join(p.endList(w, count), w.Flush())
}

// StreamExport is StreamListing, but YAML says first that it is an export, so that import can miss its end.
func (p Printer) StreamExport(records Listing) error {
	p.yamlStart = importer.YAMLExportStart
	return p.StreamListing(records)
}

func (p Printer) writeRecord(w io.Writer, in *musterv1.Instance, first, last bool) error {
	if p.Format == CSV {
		table := importer.NewCSVWriter(w)
		if first {
			return errors.Join(table.WriteHeader(), table.Write(in, last))
		}
		return table.Write(in, last)
	}
	data, err := p.Document(in).MarshalJSON()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	switch p.Format {
	case JSONLines:
		err = json.Compact(&text, data)
		if last {
			text.WriteString("\n")
		} else {
			text.WriteString(importer.MoreJSONLines)
		}
	case JSON:
		if first {
			text.WriteString("{\n  \"instances\": [\n    ")
		} else {
			text.WriteString(",\n    ")
		}
		err = json.Indent(&text, data, "    ", "  ")
	default:
		if first {
			text.WriteString(p.yamlStart + "instances:\n")
		}
		err = encodeYAML(&text, []json.RawMessage{data})
	}
	if err == nil {
		_, err = text.WriteTo(w)
	}
	return err
}

func (p Printer) endList(w io.Writer, count int) (err error) {
	const endOfJSON = "],\n  \"nextPageToken\": \"\",\n  \"totalSize\": %d\n}\n"
	switch {
	case p.Format == CSV && count == 0:
		err = importer.NewCSVWriter(w).WriteHeader()
	case p.Format == JSON && count == 0:
		_, err = fmt.Fprintf(w, "{\n  \"instances\": ["+endOfJSON, count)
	case p.Format == JSON:
		_, err = fmt.Fprintf(w, "\n  "+endOfJSON, count)
	case p.Format == YAML && count == 0:
		_, err = fmt.Fprintln(w, "instances: []")
	case p.Format == YAML:
		_, err = fmt.Fprintln(w, "totalSize:", count)
	}
	return err
}
