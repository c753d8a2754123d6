package record_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var spellings = map[string][2]string{
	"names": {`'name':' Worker-01.Example.COM. ','aliases':['A','a','worker-01.example.com'],'cluster':'Prod'`, `'name':'worker-01.example.com','aliases':['a'],'cluster':'prod'`},
	"addresses": {
		`'name':'n','addresses':[{'address':'192.0.2.7/24'},{'address':'::ffff:192.0.2.7'},{'address':'2001:DB8:0::7','type':'externalip'},{'address':'N.example.com'}]`,
		`'name':'n','addresses':[{'type':'InternalIP','address':'192.0.2.7'},{'type':'ExternalIP','address':'2001:db8::7'},{'type':'InternalDNS','address':'n.example.com'}]`,
	},
	"hardware": {
		`'name':'n','hardware':{'systemUuid':'{00112233445566778899AABBCCDDEEFF}','serial':' 0123 ','macs':['00-00-5E-00-53-07','0000.5e00.5307','00005E005307','0:0:5e:0:53:7']}`,
		`'name':'n','hardware':{'systemUuid':'00112233-4455-6677-8899-aabbccddeeff','serial':'0123','macs':['00:00:5e:00:53:07']}`,
	},
	"taints":           {`'name':'n','taints':[{'key':'k','effect':'noschedule'},{'key':'k','effect':'NoSchedule'}]`, `'name':'n','taints':[{'key':'k','effect':'NoSchedule'}]`},
	"empty parts":      {`'name':'n','hardware':{},'bmc':{},'labels':{}`, `'name':'n'`},
	"output fields":    {`'name':'n','state':'RETIRED','power':{'state':'OFF'},'etag':'x','retireTime':'2026-01-01T00:00:00Z'`, `'name':'n'`},
	"id by providerId": {`'name':'n','providerId':'muster://i-1'`, `'name':'n','id':'i-1','providerId':'muster://i-1'`},
	"allowed labels": {
		`'name':'n','labels':{'node-role.kubernetes.io/worker':'','node.kubernetes.io/exclude-from-external-load-balancers':'true','notk8s.io/a':'b'}`,
		`'name':'n','labels':{'node-role.kubernetes.io/worker':'','node.kubernetes.io/exclude-from-external-load-balancers':'true','notk8s.io/a':'b'}`,
	},
}

func TestEverySpellingIsStoredAsOne(t *testing.T) {
	for name, c := range spellings {
		t.Run(name, func(t *testing.T) {
			f := &fleettest.Fleet{T: t}
			f.Has(f.OK(record.Normalize(f.Instance("{"+c[0]+"}"))), "{"+c[1]+"}")
		})
	}
}

func TestInvalidFieldsAreNamedWithTheirCure(t *testing.T) {
	many := func(n int, format string) string {
		var parts []string
		for i := range n {
			parts = append(parts, fmt.Sprintf(format, i))
		}
		return strings.Join(parts, ",")
	}
	f := fleettest.Open(t)
	for fields, want := range map[string]string{
		`'name':' '`:       "name: is required",
		`'name':'My_Host'`: `such as "my-host"`,
		`'id':'a:b'`:       `id: "a:b" is not valid`,
		`'instanceType':'Dell PowerEdge™ R660'`:  `such as "Dell-PowerEdge-R660"`,
		`'providerId':'muster://other','id':'a'`: "providerId:",
		`'providerId':'muster://'`:               "providerId:",
		`'providerId':'a\nb'`:                    "unprintable",
		`'aliases':['ok','not ok']`:              "aliases[1]:",

		`'addresses':[{'address':'192.0.2.300'}]`:                    `addresses[0].address: "192.0.2.300" is not an IP address`,
		`'addresses':[{'address':'192.O.2.7'}]`:                      "is not an IP address",
		`'addresses':[{'address':'192.0.2.7-192.0.2.9'}]`:            "is not an IP address",
		`'addresses':[{'address':'255.255.255.255'}]`:                "cannot belong to one machine",
		`'addresses':[{'address':'192.0.2'}]`:                        "is not an IP address",
		`'addresses':[{'address':'192.0.2.07'}]`:                     "is not an IP address",
		`'addresses':[{'address':'192.0.2.7x'}]`:                     "is not an IP address",
		`'addresses':[{'address':'fe80::1%eth0'}]`:                   "is not an IP address",
		`'addresses':[{'address':'0.0.0.0'}]`:                        "cannot belong to one machine",
		`'addresses':[{'address':'n1','type':'InternalIP'}]`:         "is not an IP address",
		`'addresses':[{'address':'192.0.2.7','type':'InternalDNS'}]`: "not a name",
		`'addresses':[{'address':'192.0.2.7','type':'Internal'}]`:    `did you mean "InternalIP"`,
		`'addresses':[{}]`:                                           "addresses[0].address: is required",

		`'hardware':{'systemUuid':'1234'}`:         "hardware.systemUuid:",
		`'hardware':{'macs':['00:00:5e:00:53']}`:   "hardware.macs[0]:",
		`'bmc':{'url':'ipmi://root:hunter2@host'}`: "must not hold a user or password",
		`'bmc':{'url':'bmc.example.com'}`:          "bmc.url: must be redfish://HOST",

		`'labels':{'a b':'c'}`:                                  `labels["a b"]: "a b" is not a valid key`,
		`'labels':{'a':'b c'}`:                                  `such as "b-c"`,
		`'labels':{'topology.kubernetes.io/zone':'a'}`:          "use the field zone",
		`'labels':{'node-restriction.kubernetes.io/a':'b'}`:     "under kubernetes.io are reserved",
		`'labels':{'muster.internal/a':'b'}`:                    "reserved",
		`'labels':{'node-role.kubernetes.io/control-plane':''}`: "control-plane pods",
		`'labels':{'node-role.kubernetes.io/etcd':'true'}`:      "control-plane pods",

		`'taints':[{'key':'node.kubernetes.io/out-of-service','effect':'NoExecute'}]`: "taints[0].key: keys under kubernetes.io",
		`'taints':[{'key':'k'}]`: "use one of NoSchedule",
		`'taints':[{'key':'k','effect':'NoExecute'},{'key':'k','value':'v','effect':'NoExecute'}]`: "taints[1]: repeats",

		`'aliases':[` + many(17, `'a%d'`) + `]`:                             "limit of 16",
		`'addresses':[` + many(65, `{'address':'192.0.2.%d'}`) + `]`:        "limit of 64",
		`'hardware':{'macs':[` + many(65, `'00:00:5e:00:53:%02x'`) + `]}`:   "limit of 64",
		`'labels':{` + many(257, `'k%d':''`) + `}`:                          "limit of 256",
		`'taints':[` + many(65, `{'key':'k%d','effect':'NoExecute'}`) + `]`: "limit of 64",
	} {
		if !strings.HasPrefix(fields, "'name'") {
			fields = "'name':'n'," + fields
		}
		_, err := f.Create("{" + fields + "}")
		fleettest.Refused(t, err, refusal.Invalid, want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q shows a password", err)
		}
	}
	if f.Revision() != 0 {
		t.Error("a refused record was written")
	}
}

// What was read can be sent back: a normal record is valid, and stays as it is.
func FuzzNormalizeIsIdempotent(f *testing.F) {
	for _, c := range spellings {
		data, err := proto.Marshal(fleettest.Parse(f, new(musterv1.Instance), "{"+c[0]+"}"))
		fleettest.Must(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		in := new(musterv1.Instance)
		if proto.Unmarshal(data, in) != nil {
			return
		}
		if once, err := record.Normalize(in); err == nil {
			if twice, err := record.Normalize(once); err != nil || !proto.Equal(once, twice) {
				t.Errorf("%v became %v (%v)", once, twice, err)
			}
		}
	})
}
