package inventory_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestARefIsAnIDThenALiveNameThenOneRetiredName(t *testing.T) {
	f := fleettest.Open(t, `{'id':'one','name':'n','state':'RETIRED'}`)
	means := func(ref, id string) {
		t.Helper()
		if got := f.OK(f.Get(ref)).Id; got != id {
			t.Errorf("%s means %s, want %s", ref, got, id)
		}
	}
	means("N", "one")
	f.OK(f.Create(`{'id':'two','name':'n','aliases':['other']}`))
	means("n", "two")
	means("ONE", "one")
	_, err := f.Get("other")
	fleettest.Refused(t, err, refusal.NotFound, "only an alias of n")
	f.OK(f.Retire("n"))
	_, err = f.Get("n")
	fleettest.Refused(t, err, refusal.WrongState, "use an id: one, two")
}

func TestHistorySaysWhoChangedWhat(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n','zone':'a','labels':{'same':'1','gpu':'a100'}}`)
	f.OK(f.Patch("n", `{'zone':'b','labels':{'same':'1','gpu':'h100'}}`))
	f.OK(f.ReportPower("n", musterv1.Power_OFF))
	f.OK(f.Retire("n"))

	var got []string
	req := &musterv1.ListInstanceHistoryRequest{Ref: "n", PageSize: 3}
	for more := true; more; more = req.PageToken != "" {
		page, err := f.Inventory.History(t.Context(), fleettest.Tester, req)
		fleettest.Must(t, err)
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

func TestAHistoryHasTheLatestEntriesOfWhichPowerStatesPushOutHalfAtMost(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n','id':'1'}`)
	has := func(wantUpdates, wantAll int, oldest string) {
		t.Helper()
		history, err := f.Inventory.History(t.Context(), fleettest.Tester, &musterv1.ListInstanceHistoryRequest{Ref: "n", PageSize: 500})
		fleettest.Must(t, err)
		all, text := history.Entries, history.String()
		if len(all) != wantAll || strings.Count(text, "UPDATE") != wantUpdates || !strings.Contains(all[len(all)-1].String(), oldest) {
			t.Fatalf("want %d updates among %d entries, from %s on: %s", wantUpdates, wantAll, oldest, text)
		}
	}
	for i := range 105 {
		f.OK(f.Patch("n", fmt.Sprintf(`{'rack':'r%d'}`, i)))
	}
	has(100, 100, "r5")
	for i := range 120 {
		f.OK(f.ReportPower("n", []musterv1.Power_State{musterv1.Power_OFF, musterv1.Power_ON}[i%2]))
	}
	has(50, 100, "r55")

	f.OK(f.Retire("n"))
	f.OK(f.Purge("n"))
	f.Seed(`{'name':'n','id':'1'}`)
	has(0, 1, "CREATE")
}

func TestWatchSendsCurrentRecordsAMarkerAndChanges(t *testing.T) {
	f := fleettest.Open(t, `{'name':'any'}`, `{'name':'ours','cluster':'a','state':'RETIRED'}`, `{'name':'theirs','cluster':'b'}`)
	events := make(chan string, 100)
	watching, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		events <- fmt.Sprint(f.Inventory.Watch(watching, fleettest.Tester, &musterv1.WatchInstancesRequest{Cluster: "a"}, func(e *musterv1.WatchInstancesResponse) error {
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
	f.OK(f.Patch("theirs", `{'zone':'unseen'}`))
	f.OK(f.Patch("theirs", `{'cluster':'a'}`))
	f.OK(f.ReportPower("any", musterv1.Power_OFF))
	f.OK(f.Patch("any", `{'cluster':'b'}`))
	f.OK(f.Purge("ours"))
	expect("ADDED theirs a", "MODIFIED any", "REMOVED any", "REMOVED ours a")
	stop()
	expect("context canceled")
}
