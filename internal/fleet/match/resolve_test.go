package match_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestWhichMachineIsThisNode(t *testing.T) {
	expand := strings.NewReplacer(
		"$hwA", `'hardware':{'systemUuid':'00112233-4455-6677-8899-aabbccddeeff'}`,
		"$hwB", `'hardware':{'systemUuid':'bbbbbbb0-bbbb-bbbb-bbbb-bbbbbbbbbbbb'}`,
		"$uuidA", `'systemUuid':'00112233445566778899AABBCCDDEEFF'`,
		"$ip1", `'addresses':[{'address':'192.0.2.1'}]`,
		"$retired", `'state':'RETIRED'`,
	).Replace

	for _, c := range []struct {
		promise string
		records []string // their ids are r0, r1, …
		node    string
		want    string // outcome, id and evidence
		words   string // in the reason or a warning
	}{
		{"an empty inventory matches nothing", nil, `'name':'n1'`, "UNMATCHED", "register the machine"},
		{"names match in any case", []string{`'name':'Worker-01'`}, `'name':'worker-01'`, "MATCHED r0 [NAME]", "by name"},
		{"an alias matches", []string{`'name':'a','aliases':['n1']`}, `'name':'n1'`, "MATCHED r0 [ALIAS]", ""},

		{"another cluster's pending machine does not stand in the way", []string{`'name':'n1.test'`, `'name':'x','cluster':'b','state':'PENDING',$hwA`}, `'name':'n1',$uuidA`, "MATCHED r0 [SHORT_NAME]", ""},
		{"a providerID beats the name", []string{`'name':'a'`, `'name':'n1'`}, `'name':'n1','providerId':'muster://r0'`, "MATCHED r0 [PROVIDER_ID]", ""},
		{"a short name corroborates it", []string{`'name':'n1'`}, `'name':'n1.test','providerId':'muster://r0'`, "MATCHED r0 [PROVIDER_ID] corroborated", ""},
		{"so does the UUID", []string{`'name':'a',$hwA`}, `'name':'n1',$uuidA,'providerId':'muster://r0'`, "MATCHED r0 [PROVIDER_ID] corroborated", ""},
		{"but not one that is shared", []string{`'name':'a',$hwA`, `'name':'b',$hwA`}, `'name':'n1',$uuidA,'providerId':'muster://r0'`, "MATCHED r0 [PROVIDER_ID]", ""},
		{"a providerID is looked up alone", []string{`'name':'n1',$hwA`}, `'name':'n1',$uuidA,'providerId':'other://x'`, "UNMATCHED", "give its record that providerId"},
		{"another scheme's providerID matches", []string{`'name':'a','providerId':'rke2://n1'`}, `'providerId':'rke2://n1'`, "MATCHED r0 [PROVIDER_ID]", ""},
		{"muster://ID resolves beside it", []string{`'name':'a','providerId':'rke2://n1'`}, `'providerId':'muster://r0'`, "MATCHED r0 [PROVIDER_ID]", ""},
		{"muster://NAME does not", []string{`'name':'n1',$retired`}, `'providerId':'muster://n1'`, "UNMATCHED", "no machine has the id"},
		{"a live providerID beats a retired one", []string{`'name':'a','providerId':'k3s://n',$retired`, `'name':'b','providerId':'k3s://n'`}, `'providerId':'k3s://n'`, "MATCHED r1 [PROVIDER_ID]", ""},
		{"the last to retire is the retired one", []string{`'name':'a','providerId':'k3s://n',$retired`, `'name':'b','providerId':'k3s://n',$retired`}, `'providerId':'k3s://n'`, "RETIRED r1 [PROVIDER_ID]", "reinstate"},
		{"another cluster's retirement does not count", []string{`'name':'a','cluster':'b','providerId':'k3s://n',$retired`}, `'providerId':'k3s://n'`, "UNMATCHED", ""},

		{"the UUID matches under another name", []string{`'name':'md-v1.26.4',$hwA`}, `'name':'md-v1-26-4',$uuidA`, "MATCHED r0 [SYSTEM_UUID]", ""},
		{"the UUID matches in the other byte order", []string{`'name':'a',$hwA`}, `'name':'n1','systemUuid':'33221100-5544-7766-8899-aabbccddeeff'`, "MATCHED r0 [SYSTEM_UUID]", ""},
		{"UUID and name agree", []string{`'name':'n1',$hwA`}, `'name':'n1',$uuidA`, "MATCHED r0 [SYSTEM_UUID NAME]", ""},
		{"UUID and name disagree", []string{`'name':'a',$hwA`, `'name':'n1'`}, `'name':'n1',$uuidA`, "AMBIGUOUS", "system UUID of a (r0) but the name of n1 (r1)"},
		{"a new board matches with a warning", []string{`'name':'n1',$hwB`}, `'name':'n1',$uuidA`, "MATCHED r0 [NAME]", "if the board was replaced"},
		{"a shared UUID leaves it to the name", []string{`'name':'a',$hwA`, `'name':'n1',$hwA`}, `'name':'n1',$uuidA`, "MATCHED r1 [NAME]", ""},
		{"a shared UUID identifies nothing", []string{`'name':'a',$hwA`, `'name':'b','cluster':'a',$hwA`}, `'name':'n1',$uuidA`, "UNMATCHED", ""},
		{"another cluster cannot spoil a UUID", []string{`'name':'a',$hwA`, `'name':'b','cluster':'b',$hwA`}, `'name':'n1',$uuidA`, "MATCHED r0 [SYSTEM_UUID]", ""},
		{"nor do zeros", []string{`'name':'a','hardware':{'systemUuid':'00000000000000000000000000000000'}`}, `'name':'n1','systemUuid':'00000000-0000-0000-0000-000000000000'`, "UNMATCHED", ""},
		{"nor does a flipped placeholder", []string{`'name':'a','hardware':{'systemUuid':'00020003-0004-0005-0006-000700080009'}`}, `'name':'n1','systemUuid':'00020003-0004-0005-0006-000700080009'`, "UNMATCHED", ""},
		{"a UUID that is none is ignored", []string{`'name':'n1',$hwA`}, `'name':'n1','systemUuid':'Not Settable'`, "MATCHED r0 [NAME]", ""},

		{"a short Node finds a long record", []string{`'name':'n1.example.com'`}, `'name':'n1'`, "MATCHED r0 [SHORT_NAME]", ""},
		{"a long Node finds a short record", []string{`'name':'n1'`}, `'name':'n1.example.com'`, "MATCHED r0 [SHORT_NAME]", ""},
		{"a short name is too weak for a new board", []string{`'name':'n1.example.com',$hwB`}, `'name':'n1',$uuidA`, "AMBIGUOUS", "its system UUID does not"},
		{"two domains never match", []string{`'name':'n1.example.org'`}, `'name':'n1.example.com'`, "UNMATCHED", ""},
		{"nor by way of an alias", []string{`'name':'n1','aliases':['n1.example.org']`}, `'name':'n1.example.com'`, "UNMATCHED", ""},
		{"an IP has no short name", []string{`'name':'192'`}, `'name':'192.0.2.1'`, "UNMATCHED", ""},
		{"two short names refuse, whatever the IP", []string{`'name':'n1.a.test',$ip1`, `'name':'n1.b.test'`}, `'name':'n1','nodeIps':['192.0.2.1']`, "AMBIGUOUS", "n1.a.test (r0), n1.b.test (r1)"},

		{"the node IP matches last", []string{`'name':'a',$ip1`}, `'name':'n1','nodeIps':['2001:db8::1','192.0.2.1']`, "MATCHED r0 [NODE_IP]", ""},
		{"the name beats the node IP", []string{`'name':'a',$ip1`, `'name':'n1'`}, `'name':'n1','nodeIps':['192.0.2.1']`, "MATCHED r1 [NAME]", ""},
		{"node IPs of two machines refuse", []string{`'name':'a',$ip1`, `'name':'b','addresses':[{'address':'2001:db8::1'}]`}, `'name':'n1','nodeIps':['2001:db8::1','192.0.2.1']`, "AMBIGUOUS", ""},

		{"a name that is an IP stands in for the node IP", []string{`'name':'a',$ip1`}, `'name':'192.0.2.1'`, "MATCHED r0 [NODE_IP]", "by node IP"},
		{"a record of that name beats it", []string{`'name':'a',$ip1`, `'name':'192.0.2.1'`}, `'name':'192.0.2.1'`, "MATCHED r1 [NAME]", ""},
		{"the UUID beats it", []string{`'name':'a',$ip1`, `'name':'b',$hwA`}, `'name':'192.0.2.1',$uuidA`, "MATCHED r1 [SYSTEM_UUID]", ""},
		{"a node IP replaces it", []string{`'name':'a',$ip1`, `'name':'b','addresses':[{'address':'192.0.2.2'}]`}, `'name':'192.0.2.1','nodeIps':['192.0.2.2']`, "MATCHED r1 [NODE_IP]", ""},
		{"even one that matches nothing", []string{`'name':'a',$ip1`}, `'name':'192.0.2.1','nodeIps':['192.0.2.2']`, "UNMATCHED", ""},
		{"it is too weak for a new board", []string{`'name':'a',$ip1,$hwB`}, `'name':'192.0.2.1',$uuidA`, "AMBIGUOUS", "its system UUID does not"},
		{"it corroborates no providerID", []string{`'name':'a',$ip1`}, `'name':'192.0.2.1','providerId':'muster://r0'`, "MATCHED r0 [PROVIDER_ID]", ""},

		{"a pending record initialises nothing", []string{`'name':'n1','state':'PENDING'`}, `'name':'n1'`, "PENDING r0 [NAME]", "approve it"},
		{"nor does its twin in its place", []string{`'name':'a',$hwA`, `'name':'n1','state':'PENDING',$hwA`}, `'name':'n1',$uuidA`, "PENDING r1 [SYSTEM_UUID NAME]", ""},
		{"a retired machine is not its twin", []string{`'name':'a',$hwA`, `'name':'n1',$retired,$hwA`}, `'name':'n1',$uuidA`, "RETIRED r1 [SYSTEM_UUID NAME]", ""},
		{"a retired machine is recognised", []string{`'name':'a',$hwA,$retired`}, `'name':'n1',$uuidA`, "RETIRED r0 [SYSTEM_UUID]", ""},
		{"it is not the heir to its address", []string{`'name':'n1',$ip1,$retired`, `'name':'heir',$ip1`}, `'name':'n1','nodeIps':['192.0.2.1']`, "RETIRED r0 [NAME]", ""},
		{"nor its namesake in some domain", []string{`'name':'n1',$retired`, `'name':'n1.example.com'`}, `'name':'n1'`, "RETIRED r0 [NAME]", ""},
		{"nor the heir to its name", []string{`'name':'n1',$hwA,$retired`, `'name':'n1',$hwB`}, `'name':'n1',$uuidA`, "RETIRED r0 [SYSTEM_UUID]", ""},
		{"but it can be registered anew", []string{`'name':'n1',$hwA,$retired`, `'name':'n1'`}, `'name':'n1',$uuidA`, "MATCHED r1 [NAME]", ""},
		{"another cluster's record is only named", []string{`'name':'n1','cluster':'b'`}, `'name':'n1'`, "OTHER_CLUSTER  [NAME]", `in cluster "b", not "a"`},
		{"its UUID outweighs an address of ours", []string{`'name':'a','cluster':'b',$hwA`, `'name':'c','cluster':'a',$ip1`}, `'name':'n1',$uuidA,'nodeIps':['192.0.2.1']`, "OTHER_CLUSTER  [SYSTEM_UUID]", ""},
		{"its providerID casts doubt on a retirement", []string{`'name':'a','providerId':'k3s://n',$retired`, `'name':'b','cluster':'b','providerId':'k3s://n'`}, `'providerId':'k3s://n'`, "OTHER_CLUSTER  [PROVIDER_ID]", ""},
		{"unless that names our cluster", []string{`'name':'a','cluster':'a','providerId':'k3s://n',$retired`, `'name':'b','cluster':'b','providerId':'k3s://n'`}, `'providerId':'k3s://n'`, "RETIRED r0 [PROVIDER_ID]", ""},
		{"its name does not hide ours", []string{`'name':'n1','cluster':'b',$hwB`, `'name':'n1.a.test','cluster':'a'`}, `'name':'n1',$uuidA`, "MATCHED r1 [SHORT_NAME]", ""},
	} {
		t.Run(c.promise, func(t *testing.T) {
			f := fleettest.Open(t)
			for i, record := range c.records {
				f.Seed(fmt.Sprintf("{'id':'r%d',%s}", i, expand(record)))
			}
			v, err := match.Resolve(inventory.IndexOf(f.Ledger.Latest()), fleettest.Tester, fleettest.Parse(t, new(musterv1.ResolveNodeRequest), "{'cluster':'a',"+expand(c.node)+"}"))
			fleettest.Must(t, err)
			got := strings.TrimSuffix(fmt.Sprint(v.Outcome, " ", v.Instance.GetId(), " ", v.Evidence), "  []")
			if v.Corroborated {
				got += " corroborated"
			}
			if said := v.Reason + strings.Join(v.Warnings, ""); got != c.want || v.Reason == "" || !strings.Contains(said, c.words) {
				t.Errorf("got %s: %q\nwant %s: %q", got, said, c.want, c.words)
			}
		})
	}
}

func TestResolveRefusesNonsense(t *testing.T) {
	f := fleettest.Open(t)
	for req, want := range map[string]string{`{}`: "name: is required", `{'nodeIps':['x']}`: `nodeIps[0]: "x" is not an IP`} {
		_, err := match.Resolve(inventory.IndexOf(f.Ledger.Latest()), fleettest.Tester, fleettest.Parse(t, new(musterv1.ResolveNodeRequest), req))
		fleettest.Refused(t, err, refusal.Invalid, want)
	}
}
