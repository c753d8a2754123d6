package merge_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	"github.com/muster-ccm/muster/store"
)

func TestAnImportMerges(t *testing.T) {
	const uuidA, uuidB = `'hardware':{'systemUuid':'a0000000000000000000000000000001'}`, `'hardware':{'systemUuid':'b0000000000000000000000000000001'}`
	for _, c := range []struct {
		promise string
		records []string
		request string
		want    string // parts of the report, in order, separated by …
	}{
		{"only what a row has changes", []string{`'name':'n1','zone':'a','labels':{'a':'1','b':'1'},'addresses':[{'address':'192.0.2.1'},{'address':'2001:db8::1'}]`},
			`'instances':[{'name':'N1','labels':{'b':'2'},` + fleettest.IP(2) + `}]`, "UPDATED n1 addresses:192.0.2.1,2001:db8::1>192.0.2.2,2001:db8::1 labels:b=1>b=2"},
		{"display names are converted", nil, `'instances':[{'name':'n1','instanceType':'Dell PowerEdge™ R660','zone':'Köln 1'}]`, "CREATED n1 …Koln-1…Dell-PowerEdge-R660"},
		{"but not into something else", nil, `'instances':[{'name':'n1','zone':'東京 1'}]`, "INVALID n1 / zone:"},
		{"hardware finds a renamed machine", []string{`'name':'old','hardware':{'serial':'S1'}`}, `'instances':[{'name':'new','hardware':{'serial':'S1'}}]`, "UPDATED new name:old>new"},
		{"a Node's name renames nothing", []string{`'name':'md-v1.2',` + uuidA}, `'rows':[{'keepName':true,'instance':{'name':'md-v1-2',` + uuidA + `}}]`, "UNCHANGED md-v1.2"},
		{"nor does a short name", []string{`'name':'n1.example.com'`}, `'instances':[{'name':'n1','zone':'a'}]`, "UPDATED n1.example.com zone:>a"},
		{"a shared serial identifies nothing", []string{`'name':'blade1','hardware':{'serial':'CH1'}`},
			`'instances':[{'name':'blade2','hardware':{'serial':'CH1'}},{'name':'blade3','hardware':{'serial':'CH1'}}]`, "CREATED blade2; CREATED blade3"},
		{"nor does one MAC among others that differ", []string{`'name':'a',` + fleettest.NICs(1)}, `'instances':[{'name':'b',` + fleettest.NICs(2) + `}]`, "CREATED b…has a MAC of a"},
		{"but that record is not pruned", []string{`'name':'a','source':'s',` + fleettest.NICs(1)}, `'source':'s','prune':true,'instances':[{'name':'b',` + fleettest.NICs(2) + `}]`, "INVALID b…has a MAC of a"},
		{"and with its address it is that machine", []string{`'name':'a',` + fleettest.IP(1) + "," + fleettest.NICs(1)}, `'instances':[{'name':'b',` + fleettest.IP(1) + "," + fleettest.NICs(2) + `}]`, "UPDATED b…name:a>b"},
		{"nor does a placeholder", []string{`'name':'a','hardware':{'serial':'Default string'}`}, `'instances':[{'name':'b','hardware':{'serial':'Default string'}}]`, "CREATED b"},
		{"evidence that disagrees is an error", []string{`'name':'a',` + uuidA, `'name':'b'`}, `'instances':[{'name':'b',` + uuidA + `}]`, "INVALID b / its name points to b…its system UUID to a"},
		{"two rows for one machine", nil, `'instances':[{'name':'a'},{'name':'A'}]`, "CREATED a; INVALID a / it repeats instances[0]"},
		{"namesakes are not called one machine", nil, `'instances':[{'name':'a','zone':'x'},{'name':'a','zone':'y'}]`, "INVALID a / instances[0] has the name a too…{Name}.{Site}"},
		{"two rows that find one record", []string{`'name':'a','aliases':['b']`}, `'instances':[{'name':'a'},{'name':'b'}]`, "INVALID b / it finds the record a, and so does instances[0]"},
		{"another cluster's record is not taken", []string{`'name':'cp-1','cluster':'a'`}, `'instances':[{'name':'cp-1','cluster':'b'}]`, "INVALID cp-1…muster move cp-1 --to b…--name-prefix"},
		{"even if the row names no cluster", []string{`'name':'cp-1','cluster':'a',` + uuidA}, `'instances':[{'name':'cp-1',` + uuidB + `}]`, "INVALID cp-1…another system UUID"},
		{"a prefix keeps them apart", []string{`'name':'cp-1','cluster':'a','providerId':'k3s://cp-1'`},
			`'namePrefix':'b-','instances':[{'name':'cp-1','cluster':'b','providerId':'k3s://cp-1'}]`, "CREATED b-cp-1"},
		{"a retired machine stays so", []string{`'name':'a','state':'RETIRED',` + uuidA}, `'instances':[{'name':'a'},{'name':'b',` + uuidA + `},{'name':'c','state':'RETIRED'}]`, "SKIPPED a…SKIPPED b…SKIPPED c"},
		{"addresses can be swapped", []string{`'name':'a',` + fleettest.IP(1), `'name':'b',` + fleettest.IP(2)}, `'instances':[{'name':'a',` + fleettest.IP(2) + `},{'name':'b',` + fleettest.IP(1) + `}]`, "UPDATED a…UPDATED b"},
		{"a dropped row keeps its address from the next", []string{`'name':'a',` + fleettest.IP(1), `'name':'x',` + fleettest.IP(9)},
			`'instances':[{'name':'b',` + fleettest.IP(1) + `},{'name':'a',` + fleettest.IP(9) + `}]`, "INVALID b…belongs to a…INVALID a…belongs to x"},
		{"only limits the fields", []string{`'name':'a','hardware':{'serial':'S1'}`}, `'only':['zone'],'instances':[{'name':'b','zone':'z','rack':'r','hardware':{'serial':'S1','macs':['bad']}}]`, "UPDATED a zone:>z"},
		{"pruning spares what is filtered, invalid or another's",
			[]string{`'name':'filtered','source':'s'`, `'name':'invalid','source':'s'`, `'name':'other','source':'t'`, `'name':'gone','source':'s',` + fleettest.IP(1)},
			`'source':'s','prune':true,'rows':[{'filtered':true,'instance':{'name':'filtered'}},{'problems':['bad'],'instance':{'name':'invalid'}},{'instance':{'name':'heir',` + fleettest.IP(1) + `}}]`,
			"INVALID invalid / bad; CREATED heir; RETIRED gone"},
		{"a row that could be any machine prunes nothing", []string{`'name':'a','source':'s'`, `'name':'b','source':'s'`},
			`'source':'s','prune':true,'instances':[{'name':'a'},{'name':'b x'}]`, "UNCHANGED a; INVALID b x…nothing is pruned"},
		{"a serial alone does not overwrite a machine", []string{`'name':'a','hardware':{'serial':'CH1'},` + fleettest.IP(1)},
			`'instances':[{'name':'b','hardware':{'serial':'CH1'},` + fleettest.IP(2) + `}]`, "INVALID b / it has the serial of a"},
		{"two clusters without a name are kept apart", []string{`'name':'cp-1',` + uuidA}, `'instances':[{'name':'cp-1',` + uuidB + `}]`, "INVALID cp-1…another system UUID"},
		{"an empty import prunes nothing", []string{`'name':'a','source':'s'`}, `'source':'s','prune':true`, ""},
	} {
		t.Run(c.promise, func(t *testing.T) {
			f := fleettest.Open(t)
			for _, record := range c.records {
				f.Seed("{" + record + "}")
			}
			got, err := f.Import(fleettest.Tester, c.request+",'skipInvalid':true")
			fleettest.Must(t, err)
			rest := got
			for part := range strings.SplitSeq(c.want, "…") {
				var found bool
				if _, rest, found = strings.Cut(rest, part); !found {
					t.Fatalf("got  %s\nwant %s", got, c.want)
				}
			}
			if !strings.Contains(c.want, "…") && !strings.Contains(c.want, "INVALID") && got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if strings.Count(got, "RETIRED ") != strings.Count(c.want, "RETIRED ") {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			revision := f.Revision()
			if again, err := f.Import(fleettest.Tester, c.request+",'skipInvalid':true"); err != nil || f.Revision() != revision {
				t.Errorf("a second run did %s (%v)", again, err)
			}
		})
	}
}

func TestARefusedImportChangesNothing(t *testing.T) {
	f := fleettest.Open(t)
	_, err := f.Import(fleettest.Tester, "'source':'s',"+fleettest.Instances(55, func(i int) string { return "'zone':'a'," + fleettest.IP(i+1) }))
	if fleettest.Must(t, err); f.Revision() != 1 {
		t.Fatalf("the import took %d commits", f.Revision())
	}
	_, err = f.Import(fleettest.Tester, `'instances':[{'name':'ok'},{'name':'a b'},{'name':'c',`+fleettest.IP(1)+`}]`)
	fleettest.Refused(t, err, refusal.Invalid, "instances[2]: addresses[0]: 192.0.2.1 belongs to n0")
	_, err = f.Import(auth.Caller{Name: "ci", Clusters: auth.Only("prod")}, `'instances':[{'name':'n0','zone':'b'}]`)
	fleettest.Refused(t, err, refusal.Invalid, "changes only the records of prod")
	f.RunNodes("", f.All()...)
	revision := f.Revision()
	for _, request := range []string{
		fleettest.Instances(6, func(int) string { return "'zone':'b'" }),
		fleettest.Instances(6, func(i int) string { return fleettest.IP(100 + i) }),
		fleettest.Instances(6, func(int) string { return "'taints':[{'key':'k','effect':'NoExecute'}]" }),
	} {
		_, err := f.Import(fleettest.Tester, request)
		fleettest.Refused(t, err, refusal.WrongState, "6 of the 55 machines")
		_, err = f.Import(fleettest.Tester, "'force':true,'validateOnly':true,"+request)
		fleettest.Must(t, err)
	}
	if f.Revision() != revision {
		t.Error("something was written")
	}
	_, err = f.Import(fleettest.Tester, fleettest.Instances(5, func(int) string { return "'zone':'b'" }))
	fleettest.Must(t, err)
}

// cramped holds four records in a commit, and fails every second one.
type cramped struct {
	store.Store
	commits int
}

func (*cramped) Limits() store.Limits { return store.Limits{Ops: 7} }

func (c *cramped) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	if c.commits++; c.commits%2 == 0 || len(ops) > 7 {
		return store.Head{}, errors.New("interrupted")
	}
	return c.Store.Commit(ctx, base, ops)
}

func TestAnInterruptedImportKeepsEveryRuleAndCompletes(t *testing.T) {
	f := fleettest.Open(t)
	_, err := f.Import(fleettest.Tester, "'source':'s',"+fleettest.Instances(20, func(i int) string { return fleettest.IP(i + 1) }))
	fleettest.Must(t, err)
	f.RestartOn(&cramped{Store: f.Store})

	// Pairs swap, a chain shifts up by one, and the last record is pruned.
	wanted := func(i int) int {
		if i < 6 {
			return i ^ 1 + 1
		}
		return i + 2
	}
	request := "'force':true,'source':'s','prune':true," + fleettest.Instances(19, func(i int) string { return fleettest.IP(wanted(i)) })
	runs := 0
	for err = errors.New("not run"); err != nil && runs < 20; runs++ {
		_, err = f.Import(fleettest.Tester, request)
		f.CheckUniqueness()
	}
	for i := range 19 {
		if got := f.OK(f.Get(fmt.Sprint("n", i))).Addresses[0].Address; got != fmt.Sprint("192.0.2.", wanted(i)) {
			t.Errorf("n%d has %s", i, got)
		}
	}
	if runs < 3 || err != nil || f.OK(f.Get("n19")).State != record.Retired {
		t.Errorf("after %d runs: %v", runs, err)
	}

	_, err = f.Import(fleettest.Tester, "'force':true,"+fleettest.Instances(5, func(i int) string { return fleettest.IP(wanted((i + 1) % 5)) }))
	fleettest.Refused(t, err, refusal.Invalid, "in a ring")
}
