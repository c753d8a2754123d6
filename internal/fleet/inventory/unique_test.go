package inventory_test

import (
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
)

func TestUniqueValuesNameTheirHolder(t *testing.T) {
	f := fleettest.Open(t,
		`{'id':'A1','name':'Worker-01','cluster':'a','aliases':['w'],'providerId':'k3s://w','hardware':{'serial':'S'},
		  'addresses':[{'address':'192.0.2.1'},{'type':'ExternalIP','address':'203.0.113.1'}]}`,
		`{'id':'old','name':'gone','state':'RETIRED','addresses':[{'address':'192.0.2.2'}]}`,
		`{'name':'new','state':'PENDING','addresses':[{'address':'192.0.2.3'}]}`)

	for record, want := range map[string]string{
		`{'name':'WORKER-01','cluster':'b'}`:                 "name: worker-01 is already the name of worker-01 (A1)",
		`{'name':'new'}`:                                     "is already the name of new",
		`{'name':'n','id':'a1'}`:                             "id: a1 is already the id of worker-01",
		`{'name':'n','id':'OLD'}`:                            "purge that retired machine",
		`{'name':'a1'}`:                                      "name: a1 is the id of worker-01",
		`{'name':'n','id':'worker-01'}`:                      "id: worker-01 is the name of",
		`{'name':'w'}`:                                       "name: w is an alias of worker-01",
		`{'name':'n','cluster':'a','aliases':['w']}`:         "aliases[0]: w is an alias of",
		`{'name':'n','aliases':['worker-01']}`:               "aliases[0]: worker-01 is the name of",
		`{'name':'n','providerId':'k3s://w'}`:                "providerId: k3s://w belongs to worker-01",
		`{'name':'n','addresses':[{'address':'192.0.2.1'}]}`: "addresses[0]: 192.0.2.1 belongs to worker-01 (A1); change or retire that machine first",
	} {
		_, err := f.Create(record)
		fleettest.Refused(t, err, refusal.Taken, want)
	}
	for _, record := range []string{
		`{'name':'b1','cluster':'b','aliases':['w','worker-01'],'providerId':'k3s://w','addresses':[{'address':'192.0.2.1'}]}`,
		`{'name':'shares','hardware':{'serial':'S'},'addresses':[{'type':'ExternalIP','address':'203.0.113.1'}]}`,
		`{'name':'gone','addresses':[{'address':'192.0.2.2'},{'address':'192.0.2.3'}]}`,
	} {
		f.OK(f.Create(record))
	}
}
