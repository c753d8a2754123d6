package output

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Listing yields records, and ends at its first error.
type Listing = iter.Seq2[*musterv1.Instance, error]

func ListingOf(all []*musterv1.Instance) Listing {
	return func(yield func(*musterv1.Instance, error) bool) {
		for _, in := range all {
			if !yield(in, nil) {
				return
			}
		}
	}
}

// incompleteMark ends the output of a listing that has failed. Its quote is never closed, which is an error in JSON,
// YAML and CSV alike. So "muster export | muster import - --prune" cannot prune by half a listing.
const incompleteMark = "\n\"error: this output is incomplete, because muster failed while writing it\n"

// StreamListing prints each record as it arrives, in a format for programs.
func (p Printer) StreamListing(records Listing) error {
	w := bufio.NewWriter(p.Exact)
	encoder := p.newListEncoder(w)
	count := 0
	for in, err := range records {
		if err == nil {
			err = encoder.record(in, count == 0)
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
	if err := encoder.end(count); err != nil {
		return err
	}
	return w.Flush()
}

// A listEncoder writes a list of records in one format.
type listEncoder interface {
	record(in *musterv1.Instance, first bool) error
	end(count int) error
}

func (p Printer) newListEncoder(w io.Writer) listEncoder {
	switch p.Format {
	case CSV:
		return csvList{importer.NewCSVWriter(w)}
	case JSONLines:
		return jsonLines{w}
	case JSON:
		return jsonList{w, p.Exporting}
	default:
		return yamlList{w}
	}
}

type csvList struct{ table *importer.CSVWriter }

func (l csvList) record(in *musterv1.Instance, first bool) error {
	if first {
		return errors.Join(l.table.WriteHeader(), l.table.Write(in))
	}
	return l.table.Write(in)
}

func (l csvList) end(count int) error {
	if count == 0 {
		return l.table.WriteHeader()
	}
	return nil
}

type jsonLines struct{ w io.Writer }

func (l jsonLines) record(in *musterv1.Instance, _ bool) error {
	data, err := protojson.Marshal(in)
	if err != nil {
		return err
	}
	var line bytes.Buffer
	if err := json.Compact(&line, data); err != nil {
		return err
	}
	_, err = fmt.Fprintln(l.w, &line)
	return err
}

func (jsonLines) end(int) error { return nil }

// jsonList and yamlList write a ListInstancesResponse.
type jsonList struct {
	w io.Writer
	// withoutStatus leaves out the members "node" and "poolStatus", which are otherwise null if they are not set.
	withoutStatus bool
}

// unsetStatus cannot match within a string, where quotes are escaped.
var unsetStatus = regexp.MustCompile(`, ?"(node|poolStatus)": ?null`)

func (l jsonList) record(in *musterv1.Instance, first bool) error {
	data, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(in)
	if err != nil {
		return err
	}
	if l.withoutStatus {
		data = unsetStatus.ReplaceAll(data, nil)
	}
	before := ",\n    "
	if first {
		before = "{\n  \"instances\": [\n    "
	}
	text := bytes.NewBufferString(before)
	if err := json.Indent(text, data, "    ", "  "); err != nil {
		return err
	}
	_, err = text.WriteTo(l.w)
	return err
}

func (l jsonList) end(count int) error {
	before := "\n  "
	if count == 0 {
		before = "{\n  \"instances\": ["
	}
	_, err := fmt.Fprintf(l.w, "%s],\n  \"nextPageToken\": \"\",\n  \"totalSize\": %d\n}\n", before, count)
	return err
}

type yamlList struct{ w io.Writer }

func (l yamlList) record(in *musterv1.Instance, first bool) error {
	data, err := protojson.Marshal(in)
	if err != nil {
		return err
	}
	return writeYAMLItem(l.w, "instances", data, first)
}

func (l yamlList) end(count int) error {
	last := fmt.Sprint("totalSize: ", count)
	if count == 0 {
		last = "instances: []"
	}
	_, err := fmt.Fprintln(l.w, last)
	return err
}
