package merge

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A storedRow is one machine of an import, normalised. Its records stay encoded until the import is planned.
type storedRow struct {
	*musterv1.ImportRow
	// encodedFacts is nil if it is the same as encodedValues.
	encodedFacts, encodedValues []byte

	state    musterv1.Instance_State // as the file marks it
	bareBMC  bool                    // it gave the BMC's host, but not how to speak to it
	etag     string                  // of the record that the file was made from, if it says
	nodeName string                  // its name before the prefix, if there is one
	notes    []string
	problems []string
}

// A row is a storedRow with records that one plan owns.
type row struct {
	*storedRow
	facts  *musterv1.Instance // all that the row says, by which its record is found
	values *musterv1.Instance // what the row writes
}

func (r *storedRow) decode() *row {
	values := new(musterv1.Instance)
	_ = values.UnmarshalVTUnsafe(r.encodedValues) // readRow has encoded both
	facts := values
	if r.encodedFacts != nil {
		facts = new(musterv1.Instance)
		_ = facts.UnmarshalVTUnsafe(r.encodedFacts)
	}
	return &row{r, facts, values}
}

func (r *storedRow) encode(in *musterv1.Instance) []byte {
	encoded, err := proto.Marshal(in)
	if err != nil {
		r.problems = append(r.problems, err.Error())
		return []byte{}
	}
	return encoded
}

// maxRowProblems keeps a file of very wrong rows from taking many times its size.
const maxRowProblems = 10

func readRow(caller auth.Caller, req *musterv1.ImportInstancesRequest, given *musterv1.ImportRow) *storedRow {
	in := cmp.Or(given.Instance, new(musterv1.Instance))
	r := &storedRow{ImportRow: given, state: in.State, etag: in.Etag, problems: given.Problems}
	given.Instance = nil
	in.Cluster = cmp.Or(in.Cluster, caller.Clusters.Single())
	if req.NamePrefix != "" && in.Name != "" {
		r.nodeName, in.Name = record.FoldName(in.Name), req.NamePrefix+strings.TrimSpace(in.Name)
		if in.Cluster == "" {
			r.problems = append(r.problems, "cluster: is required with a name prefix; add --set cluster=NAME")
		}
	}
	if len(req.Only) > 0 {
		facts, _ := record.Normalize(in) // an invalid value does no harm here, because it matches nothing
		r.encodedFacts = r.encode(facts)
		all := in
		in = &musterv1.Instance{Name: all.Name}
		for _, path := range req.Only {
			record.CopyField(in.ProtoReflect(), all.ProtoReflect(), path)
		}
	}
	in.Source = cmp.Or(req.Source, in.Source)
	r.convert(in)

	var c record.Checker
	r.encodedValues = r.encode(c.Instance(in))
	for _, f := range c.Fields {
		if f.Path != "name" || strings.TrimSpace(in.Name) != "" { // its id or hardware may find a record
			r.problems = append(r.problems, f.Path+": "+f.Problem)
		}
	}
	r.problems, given.Problems = firstProblems(r.problems), firstProblems(given.Problems)
	given.Doubts = given.Doubts[:min(len(given.Doubts), maxRowProblems)]
	return r
}

func firstProblems(problems []string) []string {
	if len(problems) <= maxRowProblems {
		return problems
	}
	return append(slices.Clone(problems[:maxRowProblems]), fmt.Sprintf("and %d more", len(problems)-maxRowProblems))
}

// convert turns what other systems hold, such as display names, into values, and says so.
func (r *storedRow) convert(in *musterv1.Instance) {
	in.Region, in.Zone = r.word("region", in.Region), r.word("zone", in.Zone)
	in.Rack, in.InstanceType = r.word("rack", in.Rack), r.word("instanceType", in.InstanceType)
	for _, key := range slices.Sorted(maps.Keys(in.Labels)) {
		in.Labels[key] = r.word("labels."+key, in.Labels[key])
	}
	var cut bool
	in.Notes, cut = record.FitNotes(in.Notes)
	if cut {
		r.notes = append(r.notes, "its notes are cut off at 4 KiB")
	}
	if host := strings.TrimSpace(in.Bmc.GetUrl()); host != "" && !strings.Contains(bmc.WithScheme(host), "://") {
		if ip, ok := record.ParseIP(host); ok && ip.Is6() {
			host = "[" + ip.String() + "]"
		} else if ok {
			host = ip.String()
		}
		in.Bmc.Url, r.bareBMC = "redfish://"+host, true
	}
}

// word returns a display name as a label's value, or as it is if it cannot be converted.
func (r *storedRow) word(field, value string) string {
	given := strings.TrimSpace(value)
	if record.IsWord(given) {
		return value
	}
	word := record.PlainWord(given)
	if word == "" {
		return value
	}
	r.notes = append(r.notes, fmt.Sprintf("%s %s is stored as %s", field, refusal.Quote(given), word))
	return word
}

func hostOf(address string) string {
	if u, err := url.Parse(address); err == nil {
		return u.Hostname()
	}
	return address
}
