package fleettest

import (
	"errors"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Must ends the test if there is an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Refused checks that err is a refusal of this kind, and has these words.
func Refused(t T, err error, kind refusal.Kind, words string) {
	t.Helper()
	if r, ok := errors.AsType[*refusal.Error](err); !ok || r.Kind != kind || !strings.Contains(r.Message, words) {
		t.Fatalf("got %#v, want a refusal of kind %d with %q", err, kind, words)
	}
}

// Equal compares a message with its text.
func Equal[M proto.Message](t T, got M, want string, options ...cmp.Option) {
	t.Helper()
	wanted := Parse(t, got.ProtoReflect().New().Interface(), want)
	if diff := cmp.Diff(wanted, got, append(options, protocmp.Transform())...); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// OK returns the record of an answer that must be a success, without what it says about the write.
func (f *Fleet) OK(in *musterv1.Instance, err error) *musterv1.Instance {
	f.T.Helper()
	Must(f.T, err)
	in = proto.CloneOf(in)
	in.Impact, in.Warnings = nil, nil
	return in
}

// Has checks a record's fields, apart from its etag and times.
func (f *Fleet) Has(got *musterv1.Instance, want string) {
	f.T.Helper()
	Equal(f.T, got, want, protocmp.IgnoreFields(got, "etag", "create_time", "update_time", "retire_time"))
}

// Lists checks the names of the records that a filter finds.
func (f *Fleet) Lists(filter, want string) {
	f.T.Helper()
	page, err := f.Search.List(f.T.Context(), Tester, Parse(f.T, new(musterv1.ListInstancesRequest), filter))
	Must(f.T, err)
	if got := Names(page); got != want {
		f.T.Fatalf("%s finds %q, want %q", filter, got, want)
	}
}

// CheckUniqueness checks the rules of uniqueness pair by pair, without the index.
func (f *Fleet) CheckUniqueness() {
	f.T.Helper()
	all := f.All()
	for _, a := range all {
		for _, b := range all {
			if rule := brokenRule(a, b); a != b && rule != "" {
				f.T.Fatalf("%s:\n%v\n%v", rule, a, b)
			}
		}
	}
}

func brokenRule(a, b *musterv1.Instance) string {
	neighbours := a.State == record.Active && b.State == record.Active && (a.Cluster == b.Cluster || a.Cluster == "" || b.Cluster == "")
	switch {
	case strings.EqualFold(a.Id, b.Id):
		return "one id twice"
	case strings.EqualFold(a.Id, b.Name):
		return "a name is another's id"
	case a.Name == b.Name && a.State != record.Retired && b.State != record.Retired:
		return "one live name twice"
	case !neighbours:
		return ""
	case a.ProviderId == b.ProviderId:
		return "one providerId twice"
	case slices.ContainsFunc(a.Aliases, func(alias string) bool { return alias == b.Name || slices.Contains(b.Aliases, alias) }):
		return "one alias twice"
	}
	for _, x := range a.Addresses {
		if x.Type == record.InternalIP && slices.ContainsFunc(b.Addresses, func(y *musterv1.Address) bool { return proto.Equal(x, y) }) {
			return "one InternalIP twice"
		}
	}
	return ""
}
