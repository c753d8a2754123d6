package output

import (
	"bufio"
	"bytes"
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

// StreamListing prints each record as it arrives: as CSV, as JSON lines, or as a ListInstancesResponse.
func (p Printer) StreamListing(records Listing) error {
	w := bufio.NewWriter(p.Exact) // it keeps the first error of a write for Flush
	count := 0
	for in, err := range records {
		if err == nil {
			err = p.writeRecord(w, in, count == 0)
		}
		if err != nil {
			if count > 0 {
				fmt.Fprint(w, incompleteMark)
				_ = w.Flush() // the first error is the one to report
			}
			return err
		}
		count++
	}
	return errors.Join(p.endList(w, count), w.Flush())
}

func (p Printer) writeRecord(w io.Writer, in *musterv1.Instance, first bool) error {
	if p.Format == CSV {
		table := importer.NewCSVWriter(w)
		if first {
			return errors.Join(table.WriteHeader(), table.Write(in))
		}
		return table.Write(in)
	}
	data, err := p.Document(in).MarshalJSON()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	switch p.Format {
	case JSONLines:
		err = json.Compact(&text, data)
		text.WriteString("\n")
	case JSON:
		if first {
			text.WriteString("{\n  \"instances\": [\n    ")
		} else {
			text.WriteString(",\n    ")
		}
		err = json.Indent(&text, data, "    ", "  ")
	default:
		if first {
			text.WriteString("instances:\n")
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
