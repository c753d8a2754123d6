package search_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestListFilters(t *testing.T) {
	f := fleettest.Open(t, `{'name':'d','state':'RETIRED','zone':'z'}`, `{'name':'c','state':'PENDING'}`,
		`{'name':'b','cluster':'prod','rack':'r','labels':{'gpu':'a100'}}`, `{'name':'a','zone':'z'}`)
	for filter, want := range map[string]string{
		`{}`:                                 "a b c",
		`{'cluster':'Prod'}`:                 "b",
		`{'zone':'z'}`:                       "a",
		`{'zone':'-','withoutCluster':true}`: "c",
		`{'zone':'z','state':['RETIRED']}`:   "d",
		`{'source':'git'}`:                   "",
		`{'rack':'r','zone':'z'}`:            "",
		`{'state':['RETIRED','ACTIVE']}`:     "a b d",
		`{'labelSelector':'gpu!=a100'}`:      "a c",
	} {
		page, err := f.Search.List(t.Context(), fleettest.Tester, fleettest.Parse(t, new(musterv1.ListInstancesRequest), filter))
		if fleettest.Must(t, err); fleettest.Names(page) != want || int(page.TotalSize) != len(page.Instances) {
			t.Errorf("%s: %q of %d, want %q", filter, fleettest.Names(page), page.TotalSize, want)
		}
	}
}

func TestPagesNeitherSkipNorRepeatUnderWrites(t *testing.T) {
	f := fleettest.Open(t, `{'name':'b'}`, `{'name':'c'}`, `{'name':'d'}`, `{'name':'e'}`, `{'name':'f'}`)
	req := &musterv1.ListInstancesRequest{PageSize: 2}
	var pages []string
	for i := 0; i == 0 || req.PageToken != ""; i++ {
		page, err := f.Search.List(t.Context(), fleettest.Tester, req)
		fleettest.Must(t, err)
		pages, req.PageToken = append(pages, fmt.Sprint(fleettest.Names(page), "/", page.TotalSize)), page.NextPageToken
		f.Seed(fmt.Sprintf(`{'name':'a%d'}`, i))
		if i == 0 {
			_, err = f.Search.List(t.Context(), fleettest.Tester, &musterv1.ListInstancesRequest{PageToken: req.PageToken, Zone: "other"})
			fleettest.Refused(t, err, refusal.Invalid, "pageToken: is not from this listing")
		}
	}
	if want := []string{"b c/5", "d e/5", "f/5"}; !slices.Equal(pages, want) {
		t.Errorf("pages are %q, want %q", pages, want)
	}
}

func TestAPageFitsAClientsDefaultLimit(t *testing.T) {
	f := fleettest.Open(t)
	labels := map[string]string{}
	for i := range 256 {
		labels[fmt.Sprintf("%s.example/%063d", strings.Repeat("a", 240), i)] = strings.Repeat("v", 63)
	}
	for i := range 50 {
		f.OK(f.Edits.Create(t.Context(), fleettest.Tester, &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{Name: fmt.Sprint("n", i), Labels: labels}}))
	}
	page, err := f.Search.List(t.Context(), fleettest.Tester, new(musterv1.ListInstancesRequest))
	if fleettest.Must(t, err); proto.Size(page) > 4<<20 || page.NextPageToken == "" {
		t.Errorf("%d records in %d bytes", len(page.Instances), proto.Size(page))
	}
}

func TestASelectorHasLimits(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n'}`)
	terms := func(n int) string { return strings.Repeat("a!=b,", n-1) + "a!=b" }
	values := func(n int) string { return "a notin (" + strings.Repeat("b,", n-1) + "b)" }
	for selector, allowed := range map[string]bool{terms(100): true, terms(101): false, values(1000): true, values(1001): false} {
		page, err := f.Search.List(t.Context(), fleettest.Tester, &musterv1.ListInstancesRequest{LabelSelector: selector})
		if !allowed {
			fleettest.Refused(t, err, refusal.Invalid, "at most 100 terms and 1000 values")
		} else if len(page.GetInstances()) != 1 {
			t.Errorf("%.20s: %v", selector, err)
		}
	}
}

func TestAListingStopsWithItsCaller(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n'}`)
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	if _, err := f.Search.List(gone, fleettest.Tester, new(musterv1.ListInstancesRequest)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestARackIsFoundInEveryZone(t *testing.T) {
	f := fleettest.Open(t, `{'name':'c','zone':'y','rack':'r1'}`, `{'name':'b','rack':'r1','state':'PENDING'}`,
		`{'name':'a','zone':'z','rack':'r1'}`, `{'name':'gone','zone':'z','rack':'r1','state':'RETIRED'}`,
		`{'name':'other','zone':'z','rack':'r10'}`, `{'name':'loose','zone':'z'}`)
	f.Lists("{'rack':'r1'}", "a b c")
	f.Lists("{'rack':'r1','zone':'z'}", "a")
	f.Lists("{'rack':'r1','state':['ACTIVE','RETIRED']}", "a c gone")
	f.Lists("{'rack':'-'}", "loose")
}
