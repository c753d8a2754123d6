package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// imports returns an import's report in brief.
func (f *fixture) imports(caller auth.Caller, request string) (string, error) {
	report, err := merge.Apply(ctx, f.Service, caller, parse(f.t, new(musterv1.ImportInstancesRequest), "{"+request+"}"))
	var lines []string
	for _, r := range report.GetResults() {
		line := fmt.Sprint(r.Action, " ", r.Name)
		for _, c := range r.Changes {
			if r.Action == musterv1.ImportResult_UPDATED {
				line += fmt.Sprintf(" %s:%s>%s", c.Field, c.OldValue, c.NewValue)
			}
		}
		lines = append(lines, strings.Join(append([]string{line}, r.Notes...), " / "))
	}
	return strings.Join(lines, "; "), err
}

func ip(n int) string { return fmt.Sprintf(`'addresses':[{'address':'192.0.2.%d'}]`, n) }

func TestAnImportMerges(t *testing.T) {
	const uuidA, uuidB = `'hardware':{'systemUuid':'a0000000000000000000000000000001'}`, `'hardware':{'systemUuid':'b0000000000000000000000000000001'}`
	for _, c := range []struct {
		promise string
		records []string
		request string
		want    string // parts of the report, in order, separated by …
	}{
		{"only what a row has changes", []string{`'name':'n1','zone':'a','labels':{'a':'1','b':'1'},'addresses':[{'address':'192.0.2.1'},{'address':'2001:db8::1'}]`},
			`'instances':[{'name':'N1','labels':{'b':'2'},` + ip(2) + `}]`, "UPDATED n1 addresses:192.0.2.1,2001:db8::1>192.0.2.2,2001:db8::1 labels:b=1>b=2"},
		{"display names are converted", nil, `'instances':[{'name':'n1','instanceType':'Dell PowerEdge™ R660','zone':'Köln 1'}]`, "CREATED n1 …Koln-1…Dell-PowerEdge-R660"},
		{"but not into something else", nil, `'instances':[{'name':'n1','zone':'東京 1'}]`, "INVALID n1 / zone:"},
		{"hardware finds a renamed machine", []string{`'name':'old','hardware':{'serial':'S1'}`}, `'instances':[{'name':'new','hardware':{'serial':'S1'}}]`, "UPDATED new name:old>new"},
		{"a Node's name renames nothing", []string{`'name':'md-v1.2',` + uuidA}, `'rows':[{'keepName':true,'instance':{'name':'md-v1-2',` + uuidA + `}}]`, "UNCHANGED md-v1.2"},
		{"nor does a short name", []string{`'name':'n1.example.com'`}, `'instances':[{'name':'n1','zone':'a'}]`, "UPDATED n1.example.com zone:>a"},
		{"a shared serial identifies nothing", []string{`'name':'blade1','hardware':{'serial':'CH1'}`},
			`'instances':[{'name':'blade2','hardware':{'serial':'CH1'}},{'name':'blade3','hardware':{'serial':'CH1'}}]`, "CREATED blade2; CREATED blade3"},
		{"nor does one MAC among others that differ", []string{`'name':'a',` + nics(1)}, `'instances':[{'name':'b',` + nics(2) + `}]`, "CREATED b…has a MAC of a"},
		{"but that record is not pruned", []string{`'name':'a','source':'s',` + nics(1)}, `'source':'s','prune':true,'instances':[{'name':'b',` + nics(2) + `}]`, "INVALID b…has a MAC of a"},
		{"and with its address it is that machine", []string{`'name':'a',` + ip(1) + "," + nics(1)}, `'instances':[{'name':'b',` + ip(1) + "," + nics(2) + `}]`, "UPDATED b…name:a>b"},
		{"nor does a placeholder", []string{`'name':'a','hardware':{'serial':'Default string'}`}, `'instances':[{'name':'b','hardware':{'serial':'Default string'}}]`, "CREATED b"},
		{"evidence that disagrees is an error", []string{`'name':'a',` + uuidA, `'name':'b'`}, `'instances':[{'name':'b',` + uuidA + `}]`, "INVALID b / its name points to b…its system UUID to a"},
		{"two rows for one machine", nil, `'instances':[{'name':'a'},{'name':'A'}]`, "CREATED a; INVALID a / it is the same machine as instances[0]"},
		{"another cluster's record is not taken", []string{`'name':'cp-1','cluster':'a'`}, `'instances':[{'name':'cp-1','cluster':'b'}]`, "INVALID cp-1…--name-prefix"},
		{"even if the row names no cluster", []string{`'name':'cp-1','cluster':'a',` + uuidA}, `'instances':[{'name':'cp-1',` + uuidB + `}]`, "INVALID cp-1…another system UUID"},
		{"a prefix keeps them apart", []string{`'name':'cp-1','cluster':'a','providerId':'k3s://cp-1'`},
			`'namePrefix':'b-','instances':[{'name':'cp-1','cluster':'b','providerId':'k3s://cp-1'}]`, "CREATED b-cp-1"},
		{"a retired machine stays so", []string{`'name':'a','state':'RETIRED',` + uuidA}, `'instances':[{'name':'a'},{'name':'b',` + uuidA + `},{'name':'c','state':'RETIRED'}]`, "SKIPPED a…SKIPPED b…SKIPPED c"},
		{"addresses can be swapped", []string{`'name':'a',` + ip(1), `'name':'b',` + ip(2)}, `'instances':[{'name':'a',` + ip(2) + `},{'name':'b',` + ip(1) + `}]`, "UPDATED a…UPDATED b"},
		{"a dropped row keeps its address from the next", []string{`'name':'a',` + ip(1), `'name':'x',` + ip(9)},
			`'instances':[{'name':'b',` + ip(1) + `},{'name':'a',` + ip(9) + `}]`, "INVALID b…belongs to a…INVALID a…belongs to x"},
		{"only limits the fields", []string{`'name':'a','hardware':{'serial':'S1'}`}, `'only':['zone'],'instances':[{'name':'b','zone':'z','rack':'r','hardware':{'serial':'S1','macs':['bad']}}]`, "UPDATED a zone:>z"},
		{"pruning spares what is filtered, invalid or another's",
			[]string{`'name':'filtered','source':'s'`, `'name':'invalid','source':'s'`, `'name':'other','source':'t'`, `'name':'gone','source':'s',` + ip(1)},
			`'source':'s','prune':true,'rows':[{'filtered':true,'instance':{'name':'filtered'}},{'problems':['bad'],'instance':{'name':'invalid'}},{'instance':{'name':'heir',` + ip(1) + `}}]`,
			"INVALID invalid / bad; CREATED heir; RETIRED gone"},
		{"a row that could be any machine prunes nothing", []string{`'name':'a','source':'s'`, `'name':'b','source':'s'`},
			`'source':'s','prune':true,'instances':[{'name':'a'},{'name':'b x'}]`, "UNCHANGED a; INVALID b x…nothing is pruned"},
		{"a serial alone does not overwrite a machine", []string{`'name':'a','hardware':{'serial':'CH1'},` + ip(1)},
			`'instances':[{'name':'b','hardware':{'serial':'CH1'},` + ip(2) + `}]`, "INVALID b / it has the serial of a"},
		{"two clusters without a name are kept apart", []string{`'name':'cp-1',` + uuidA}, `'instances':[{'name':'cp-1',` + uuidB + `}]`, "INVALID cp-1…another system UUID"},
		{"an empty import prunes nothing", []string{`'name':'a','source':'s'`}, `'source':'s','prune':true`, ""},
	} {
		t.Run(c.promise, func(t *testing.T) {
			f := open(t)
			for _, record := range c.records {
				f.seed("{" + record + "}")
			}
			got, err := f.imports(tester, c.request+",'skipInvalid':true")
			must(t, err)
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
			revision := f.revision()
			if again, err := f.imports(tester, c.request+",'skipInvalid':true"); err != nil || f.revision() != revision {
				t.Errorf("a second run did %s (%v)", again, err)
			}
		})
	}
}

func fleet(count int, fields func(i int) string) string {
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf("{'name':'n%d',%s}", i, fields(i)))
	}
	return "'instances':[" + strings.Join(all, ",") + "]"
}

func TestARefusedImportChangesNothing(t *testing.T) {
	f := open(t)
	_, err := f.imports(tester, "'source':'s',"+fleet(55, func(i int) string { return "'zone':'a'," + ip(i+1) }))
	if must(t, err); f.revision() != 1 {
		t.Fatalf("the import took %d commits", f.revision())
	}
	_, err = f.imports(tester, `'instances':[{'name':'ok'},{'name':'a b'},{'name':'c',`+ip(1)+`}]`)
	refused(t, err, refusal.Invalid, "instances[2]: addresses[0]: 192.0.2.1 belongs to n0")
	_, err = f.imports(auth.Caller{Name: "ci", Cluster: "prod"}, `'instances':[{'name':'n0','zone':'b'}]`)
	refused(t, err, refusal.Invalid, "changes only the records of prod")
	f.runNodes("", f.all()...)
	revision := f.revision()
	for _, request := range []string{
		fleet(6, func(int) string { return "'zone':'b'" }),
		fleet(6, func(i int) string { return ip(100 + i) }),
		fleet(6, func(int) string { return "'taints':[{'key':'k','effect':'NoExecute'}]" }),
	} {
		_, err := f.imports(tester, request)
		refused(t, err, refusal.WrongState, "6 of the 55 machines")
		_, err = f.imports(tester, "'force':true,'validateOnly':true,"+request)
		must(t, err)
	}
	if f.revision() != revision {
		t.Error("something was written")
	}
	_, err = f.imports(tester, fleet(5, func(int) string { return "'zone':'b'" }))
	must(t, err)
}

// cramped holds four records in a commit, and fails every second one.
type cramped struct {
	store.Store
	commits int
}

func (*cramped) Limits() store.Limits { return store.Limits{Ops: 13} }

func (c *cramped) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	if c.commits++; c.commits%2 == 0 || len(ops) > 13 {
		return store.Head{}, errors.New("interrupted")
	}
	return c.Store.Commit(ctx, base, ops)
}

func TestAnInterruptedImportKeepsEveryRuleAndCompletes(t *testing.T) {
	f := open(t)
	_, err := f.imports(tester, "'source':'s',"+fleet(20, func(i int) string { return ip(i + 1) }))
	must(t, err)
	f.ledger.Close()
	f.ledger, err = ledger.Open(ctx, &cramped{Store: f.store}, slog.New(slog.DiscardHandler), tables.All...)
	must(t, err)
	f.Ledger = f.ledger

	// Pairs swap, a chain shifts up by one, and the last record is pruned.
	wanted := func(i int) int {
		if i < 6 {
			return i ^ 1 + 1
		}
		return i + 2
	}
	request := "'force':true,'source':'s','prune':true," + fleet(19, func(i int) string { return ip(wanted(i)) })
	runs := 0
	for err = errors.New("not run"); err != nil && runs < 20; runs++ {
		_, err = f.imports(tester, request)
		all := f.all()
		for _, a := range all {
			for _, b := range all {
				if rule := brokenRule(a, b); a != b && rule != "" {
					t.Fatalf("%s: %v, %v", rule, a, b)
				}
			}
		}
	}
	for i := range 19 {
		if got := f.ok(f.get(fmt.Sprint("n", i))).Addresses[0].Address; got != fmt.Sprint("192.0.2.", wanted(i)) {
			t.Errorf("n%d has %s", i, got)
		}
	}
	if runs < 3 || err != nil || f.ok(f.get("n19")).State != record.Retired {
		t.Errorf("after %d runs: %v", runs, err)
	}

	_, err = f.imports(tester, "'force':true,"+fleet(5, func(i int) string { return ip(wanted((i + 1) % 5)) }))
	refused(t, err, refusal.Invalid, "in a ring")
}
