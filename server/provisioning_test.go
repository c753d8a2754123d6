package server

import (
	"encoding/json"
	"strings"
	"testing"
)

func (d *daemon) expectOK(requests ...string) {
	d.t.Helper()
	for _, request := range requests {
		d.expect(request, 200, "")
	}
}

func TestAProfileThatIsNoTemplateIsServedByteForByte(t *testing.T) {
	d := startSecure(t)
	const inJSON, file = `\ufeff## template: jinja\r\n{{ .Name }} {{ v1.region \t é`, "\ufeff## template: jinja\r\n{{ .Name }} {{ v1.region \t é"
	d.expectOK(`POST /v1/instances {'name':'n1'}`,
		`PUT /v1/bootProfiles/default {'userData':'`+inJSON+`','vendorData':'`+inJSON+`','networkConfig':'`+inJSON+`'}`)
	for _, name := range []string{"user-data", "vendor-data", "network-config"} {
		if code, got := d.boot("n1/" + name); code != 200 || got != file {
			t.Errorf("%s: got %d %q", name, code, got)
		}
	}
	if got := d.expect("GET /v1/bootProfiles/default", 200, ""); strings.Contains(got, `"template"`) || strings.Contains(got, "ipxe") {
		t.Errorf("the profile has fields that nobody set: %s", got)
	}
}

func TestTemplatesAreCheckedWhenStoredAndWhenServed(t *testing.T) {
	d := startSecure(t)
	d.expect(`PUT /v1/bootProfiles/default {'template':true,'userData':'a\n{{ .Name'}`, 400, "user-data:2")
	d.expectOK(`POST /v1/instances {'name':'n1','variables':{'disk':'sda'}}`, `POST /v1/instances {'name':'n2'}`,
		`PUT /v1/bootProfiles/default {'template':true,'userData':'{{ .Name }} {{ .Variables.disk }}','ipxe':'#!ipxe {{ .Name }}'}`)
	d.expectBoot("n1/user-data", 200, `n1 "sda"`)
	d.expectBoot("n2/user-data", 503, "fails for n2")
	d.expect("GET /v1/instances/n2/bootFile", 409, "no entry for key 'disk'")
	if !strings.Contains(d.logs.String(), "no entry for key") {
		t.Errorf("the log does not say why:\n%s", d.logs)
	}

	d.expectOK(`PUT /v1/bootProfiles/default {'userData':'new {{ .Name }} {{ .Variables.disk }}'}`, `PUT /v1/instances/n1 {'zone':'a'}`)
	d.expectBoot("n1/user-data", 200, `new n1 "sda"`)
	d.expectOK("POST /v1/instances/n1:reinstall {}")
	d.expectBoot("n1/ipxe", 200, "#!ipxe n1")
	d.expectOK(`PUT /v1/bootProfiles/default {'userData':'{{ .Name }}','template':false,'ipxe':''}`)
	d.expectBoot("n1/ipxe", 200, "n1 has no boot profile with the file ipxe")
	d.expectBoot("n1/user-data", 200, "{{ .Name }}")
}

func TestAWriteToAProfileKeepsWhatItLeavesOutAndHonoursItsEtag(t *testing.T) {
	d := startSecure(t)
	d.expect(`PATCH /v1/bootProfiles/p {'userData':'u'}`, 404, "there is no boot profile")
	var first struct{ Etag string }
	answer := d.expect(`PUT /v1/bootProfiles/p {'userData':'u','vendorData':'v','networkConfig':'n','cluster':'a'}`, 200, "")
	must(t, json.Unmarshal([]byte(answer), &first))

	d.expect(`PUT /v1/bootProfiles/p {'userData':'new','etag':'`+first.Etag+`'}`, 200, "'userData':'new','vendorData':'v','networkConfig':'n'")
	for _, verb := range []string{"PUT", "PATCH"} {
		d.expect(verb+` /v1/bootProfiles/p {'userData':'stale','etag':'`+first.Etag+`'}`, 409, "has changed since")
		d.expect(verb+` /v1/bootProfiles/p?etag=`+first.Etag+` {'userData':'stale'}`, 409, "has changed since")
	}
	d.expect(`PATCH /v1/bootProfiles/p {'vendorData':null,'cluster':null}`, 200, "'userData':'new','vendorData':'','networkConfig':'n'")
	d.expect(`PUT /v1/bootProfiles/p {'networkConfig':'','cluster':''}`, 200, "'userData':'new','vendorData':'','networkConfig':''")
	d.expect("GET /v1/bootProfiles/p", 200, "'cluster':'a'")
}

func TestAProfileOfOneClusterReachesNoOther(t *testing.T) {
	d := startSecure(t)
	d.expectOK(`POST /v1/instances {'name':'a1','cluster':'a'}`, `PUT /v1/bootProfiles/join-b {'cluster':'b','userData':'secret'}`)
	d.with(`'role':'editor','cluster':'a'`).expect(`PATCH /v1/instances/a1 {'bootProfile':'join-b'}`, 200, "it will wait for its boot data")
	d.with(`'role':'boot','cluster':'a'`).expectBoot("a1/user-data", 503, "belongs to a cluster that a1 is not in")
	d.with(`'role':'provisioner','cluster':'a'`).expect("GET /v1/instances/a1/bootFile", 409, "belongs to a cluster")
	d.expect("DELETE /v1/bootProfiles/join-b", 200, "will wait for their boot data: a1")
	d.expect(`POST /v1/instances:import {'instances':[{'name':'a2','bootProfile':'typo'}]}`, 200, "there is no boot profile")
}

func TestAConfinedProvisionerStaysInItsCluster(t *testing.T) {
	d := startSecure(t)
	d.expectOK(`PUT /v1/bootProfiles/default {'userData':'shared'}`, `PUT /v1/bootProfiles/b {'cluster':'b'}`,
		`PUT /v1/subnets/b {'cluster':'b','cidr':'192.0.2.0/24'}`, `POST /v1/instances {'name':'a1','cluster':'a'}`,
		`POST /v1/tokens {'name':'boot-b','role':'boot','cluster':'b'}`, `POST /v1/tokens {'name':'shim-a','role':'ccm','cluster':'a'}`)
	p := d.with(`'role':'provisioner','cluster':'a','ttl':'3600s'`)
	for _, c := range []struct {
		request string
		code    int
		text    string
	}{
		{`PUT /v1/bootProfiles/own {}`, 200, "'cluster':'a'"},
		{`PUT /v1/subnets/own {'cidr':'192.0.2.0/24'}`, 200, "'cluster':'a'"},
		{`POST /v1/tokens {'name':'own','role':'enroll'}`, 200, "expireTime"},
		{`GET /v1/tokens/own`, 200, "'cluster':'a'"},
		{`DELETE /v1/tokens/own`, 200, ""},
		{`GET /v1/bootProfiles/default`, 404, ""},
		{`GET /v1/instances/a1/bootFile`, 403, ""},
		{`PUT /v1/bootProfiles/default {}`, 403, ""},
		{`PUT /v1/bootProfiles/discovery {}`, 400, "serves every cluster"},
		{`PUT /v1/bootProfiles/b {}`, 409, ""},
		{`DELETE /v1/subnets/b`, 404, ""},
		{`POST /v1/tokens {'role':'editor'}`, 403, "only boot and enroll"},
		{`POST /v1/tokens {'role':'boot','cluster':'b'}`, 403, ""},
		{`POST /v1/tokens {'role':'boot','ttl':'7200s'}`, 403, "lasts longer"},
		{`DELETE /v1/tokens/boot-b`, 404, ""},
		{`DELETE /v1/tokens/shim-a`, 404, ""},
		{`PATCH /v1/instances/a1 {'pool':'gpu'}`, 403, ""},
	} {
		p.expect(c.request, c.code, c.text)
	}
	if got := p.expect("GET /v1/tokens", 200, ""); strings.Contains(got, "name") {
		t.Errorf("it sees other tokens: %s", got)
	}
}

func TestSubnets(t *testing.T) {
	d := startSecure(t)
	d.expectOK(`PUT /v1/subnets/shared {'cidr':'192.0.2.0/24','gateway':'192.0.2.1'}`,
		`PUT /v1/subnets/edge {'cidr':'192.0.2.0/24','gateway':'192.0.2.254','cluster':'edge'}`,
		`PUT /v1/bootProfiles/default {'generateNetworkConfig':true}`,
		`POST /v1/instances {'name':'a1','cluster':'a','addresses':[{'address':'192.0.2.7'}],'hardware':{'macs':['00005e005301']}}`,
		`POST /v1/instances {'name':'e1','cluster':'edge','addresses':[{'address':'192.0.2.7'}],'hardware':{'macs':['00005e005302']}}`)
	d.expectBoot("a1/network-config", 200, `"via":"192.0.2.1"`)
	d.expectBoot("e1/network-config", 200, `"via":"192.0.2.254"`)
	for body, want := range map[string]string{
		`'cidr':'192.0.2.128/25'`:                           "overlaps the subnet shared",
		`'cidr':'198.51.100.7/24'`:                          "write 198.51.100.0/24",
		`'cidr':'198.51.100.0/24','gateway':'fe80::1'`:      "is not of the IP family",
		`'cidr':'198.51.100.0/24','vlan':4095`:              "use 1 to 4094",
		`'cidr':'2001:db8::/64','mtu':1000`:                 "use 1280",
		`'cidr':'198.51.100.0/24','dns':['a b']`:            "is not an IP",
		`'cidr':'198.51.100.0/24','searchDomains':['a\nb']`: "is not a DNS name",
	} {
		d.expect("PUT /v1/subnets/new {"+body+"}", 400, want)
	}
	d.expect("DELETE /v1/subnets/shared", 409, "the boot data of a1 needs a subnet for 192.0.2.7")
	d.expect("PUT /v1/subnets/shared {'cidr':'192.0.2.128/25'}", 409, "the boot data of a1 needs")
	d.expectOK("PUT /v1/subnets/shared {'cidr':'192.0.2.0/25'}", "DELETE /v1/instances/a1", "DELETE /v1/subnets/shared")
}

func TestEnrolmentGivesARackAndABootProfileOnlyToANewMachine(t *testing.T) {
	d := startSecure(t)
	d.expectOK(`POST /v1/instances {'name':'running','hardware':{'serial':'S1'}}`)
	machine := d.with(`'role':'enroll','rack':'r12','bootProfile':'install'`)
	machine.expect(`POST /v1/instances:enroll {'name':'x','hardware':{'serial':'S1'},'addresses':[{'address':'192.0.2.9'}]}`, 200, "only a DHCP lease")
	machine.expect(`POST /v1/instances:enroll {'name':'new','hardware':{'serial':'S2'}}`, 200, "PENDING")
	d.expect("GET /v1/instances/new", 200, "'bootProfile':'install'")
	d.expect("GET /v1/instances/new", 200, "'rack':'r12'")
	if got := d.expect("GET /v1/instances/running", 200, "'rack':''"); !strings.Contains(got, `"bootProfile":""`) {
		t.Errorf("a running machine would be installed afresh: %s", got)
	}

	d.expectOK(`POST /v1/instances {'name':'half','bootProfile':'install','hardware':{'serial':'S3','macs':['00005e005301']}}`)
	machine.expect(`POST /v1/instances:enroll {'name':'half','hardware':{'serial':'S3','macs':['00005e005301','00005e005302']}}`,
		200, "the record lacks the MAC 00:00:5e:00:53:02")
}
