package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

func names(page *musterv1.ListInstancesResponse) string {
	var all []string
	for _, in := range page.GetInstances() {
		all = append(all, in.Name)
	}
	return strings.Join(all, " ")
}

func TestListFilters(t *testing.T) {
	f := open(t, `{'name':'d','state':'RETIRED','zone':'z'}`, `{'name':'c','state':'PENDING'}`,
		`{'name':'b','cluster':'prod','rack':'r','labels':{'gpu':'a100'}}`, `{'name':'a','zone':'z'}`)
	for filter, want := range map[string]string{
		`{}`:                             "a b c",
		`{'cluster':'Prod'}`:             "b",
		`{'zone':'z'}`:                   "a",
		`{'rack':'r','zone':'z'}`:        "",
		`{'state':['RETIRED','ACTIVE']}`: "a b d",
		`{'labelSelector':'gpu!=a100'}`:  "a c",
	} {
		page, err := f.List(ctx, tester, parse(t, new(musterv1.ListInstancesRequest), filter))
		if must(t, err); names(page) != want || int(page.TotalSize) != len(page.Instances) {
			t.Errorf("%s: %q of %d, want %q", filter, names(page), page.TotalSize, want)
		}
	}
}

func TestPagesNeitherSkipNorRepeatUnderWrites(t *testing.T) {
	f := open(t, `{'name':'b'}`, `{'name':'c'}`, `{'name':'d'}`, `{'name':'e'}`, `{'name':'f'}`)
	req := &musterv1.ListInstancesRequest{PageSize: 2}
	var pages []string
	for i := 0; i == 0 || req.PageToken != ""; i++ {
		page, err := f.List(ctx, tester, req)
		must(t, err)
		pages, req.PageToken = append(pages, fmt.Sprint(names(page), "/", page.TotalSize)), page.NextPageToken
		f.seed(fmt.Sprintf(`{'name':'a%d'}`, i))
		if i == 0 {
			_, err = f.List(ctx, tester, &musterv1.ListInstancesRequest{PageToken: req.PageToken, Zone: "other"})
			refused(t, err, refusal.Invalid, "pageToken: is not from this listing")
		}
	}
	if want := []string{"b c/5", "d e/5", "f/5"}; !slices.Equal(pages, want) {
		t.Errorf("pages are %q, want %q", pages, want)
	}
}

func TestAPageFitsAClientsDefaultLimit(t *testing.T) {
	f := open(t)
	labels := map[string]string{}
	for i := range 256 {
		labels[fmt.Sprintf("%s.example/%063d", strings.Repeat("a", 240), i)] = strings.Repeat("v", 63)
	}
	for i := range 50 {
		f.ok(f.Create(ctx, tester, &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{Name: fmt.Sprint("n", i), Labels: labels}}))
	}
	page, err := f.List(ctx, tester, new(musterv1.ListInstancesRequest))
	if must(t, err); proto.Size(page) > 4<<20 || page.NextPageToken == "" {
		t.Errorf("%d records in %d bytes", len(page.Instances), proto.Size(page))
	}
}

func TestHistorySaysWhoChangedWhat(t *testing.T) {
	f := open(t, `{'name':'n','zone':'a','labels':{'same':'1','gpu':'a100'}}`)
	f.ok(f.patch("n", `{'zone':'b','labels':{'same':'1','gpu':'h100'}}`))
	f.ok(f.power("n", musterv1.Power_OFF))
	f.ok(f.retire("n"))

	var got []string
	req := &musterv1.ListInstanceHistoryRequest{Ref: "n", PageSize: 3}
	for more := true; more; more = req.PageToken != "" {
		page, err := f.History(ctx, tester, req)
		must(t, err)
		for _, e := range page.Entries {
			line := fmt.Sprint(e.Actor, " ", e.Action)
			for _, c := range e.Changes {
				line += fmt.Sprintf(" %s:%s>%s", c.Field, c.OldValue, c.NewValue)
			}
			got = append(got, line)
		}
		req.PageToken = page.NextPageToken
	}
	want := []string{"tester RETIRE state:ACTIVE>RETIRED", "tester POWER power:>OFF", "tester UPDATE zone:a>b labels:gpu=a100>gpu=h100", "tester CREATE"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("history (-want +got):\n%s", diff)
	}
}

func TestHistoryIsBoundedAndPurgedWithItsRecord(t *testing.T) {
	const historyKept = 100
	f := open(t, `{'name':'n'}`)
	stored := func() (n int) {
		must(t, f.ledger.Scan(ctx, store.Range{Bucket: "history"}, func(store.Op) error { n++; return nil }))
		return n
	}
	for i := range historyKept + 5 {
		f.ok(f.patch("n", fmt.Sprintf(`{'rack':'r%d'}`, i)))
	}
	f.ok(f.retire("n"))
	if stored() != historyKept {
		t.Errorf("%d entries are stored, want %d", stored(), historyKept)
	}
	if f.ok(f.purge("n")); stored() != 0 {
		t.Errorf("%d entries are left", stored())
	}
}

// A field that is added to the API must be added to the history too.
func TestDiffCoversEveryField(t *testing.T) {
	full := parse(t, new(musterv1.Instance), `{'name':'a','aliases':['a'],'cluster':'a','region':'a','zone':'a','rack':'a','instanceType':'a',
		'addresses':[{'address':'a'}],'hardware':{'serial':'a'},'labels':{'a':'a'},'taints':[{'key':'a'}],'providerId':'a','bmc':{'url':'a'},
		'bootProfile':'a','source':'a','state':'ACTIVE','power':{'state':'ON'},
		'notes':'a','rackUnit':1,'externalId':'a','maintenance':{},'pool':'a','variables':{'a':'a'},'network':{'bondMode':'a'}}`)
	covered := map[string]bool{"id": true, "etag": true, "createTime": true, "updateTime": true, "retireTime": true, "node": true, "nodeStatus": true, "poolStatus": true, "warning": true,
		"warnings": true, "impact": true, "sourceFields": true}
	for _, change := range fields.Diff(new(musterv1.Instance), full) {
		covered[strings.Split(change.Field, ".")[0]] = true
	}
	fields := full.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); !covered[field.JSONName()] {
			t.Errorf("Diff ignores %s", field.JSONName())
		}
	}
}

func TestWatchSendsCurrentRecordsAMarkerAndChanges(t *testing.T) {
	f := open(t, `{'name':'any'}`, `{'name':'ours','cluster':'a','state':'RETIRED'}`, `{'name':'theirs','cluster':'b'}`)
	events := make(chan string, 100)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		events <- fmt.Sprint(f.Watch(watching, tester, &musterv1.WatchInstancesRequest{Cluster: "a"}, func(e *musterv1.WatchInstancesResponse) error {
			events <- strings.TrimSpace(fmt.Sprint(e.Type, " ", e.Instance.GetName(), " ", e.Instance.GetCluster()))
			return nil
		}))
	}()
	expect := func(all ...string) {
		t.Helper()
		for _, want := range all {
			if got := <-events; got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}

	expect("CURRENT any", "CURRENT ours a", "SYNCED")
	f.ok(f.patch("theirs", `{'zone':'unseen'}`))
	f.ok(f.patch("theirs", `{'cluster':'a'}`))
	f.ok(f.power("any", musterv1.Power_OFF))
	f.ok(f.patch("any", `{'cluster':'b'}`))
	f.ok(f.purge("ours"))
	expect("ADDED theirs a", "MODIFIED any", "REMOVED any", "REMOVED ours a")
	stop()
	expect("context canceled")
}

func TestASelectorHasLimits(t *testing.T) {
	f := open(t, `{'name':'n'}`)
	terms := func(n int) string { return strings.Repeat("a!=b,", n-1) + "a!=b" }
	values := func(n int) string { return "a notin (" + strings.Repeat("b,", n-1) + "b)" }
	for selector, allowed := range map[string]bool{terms(100): true, terms(101): false, values(1000): true, values(1001): false} {
		page, err := f.List(ctx, tester, &musterv1.ListInstancesRequest{LabelSelector: selector})
		if !allowed {
			refused(t, err, refusal.Invalid, "at most 100 terms and 1000 values")
		} else if len(page.GetInstances()) != 1 {
			t.Errorf("%.20s: %v", selector, err)
		}
	}
}

func TestAListingStopsWithItsCaller(t *testing.T) {
	f := open(t, `{'name':'n'}`)
	gone, hangUp := context.WithCancel(ctx)
	hangUp()
	if _, err := f.List(gone, tester, new(musterv1.ListInstancesRequest)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// Each path costs a copy of the record, while all other writes wait.
func TestAListOfFieldsHasALimit(t *testing.T) {
	f := open(t, `{'name':'n'}`)
	var many []string
	for i := range 101 {
		many = append(many, fmt.Sprint("field", i))
	}
	_, err := f.patch("n", `{}`, many...)
	refused(t, err, refusal.Invalid, "updateMask: names 101 fields")
	_, err = merge.Apply(ctx, f.Service, tester, &musterv1.ImportInstancesRequest{Only: many})
	refused(t, err, refusal.Invalid, "only: names 101 fields")
	if got := f.ok(f.patch("n", `{'zone':'z'}`, slices.Repeat([]string{"zone"}, 10_000)...)); got.Zone != "z" {
		t.Errorf("a repeated path gave %v", got)
	}
}
