package importer

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// read returns a file's rows as "field=value …; …", or its error.
func read(t testing.TB, data string, options Options) string {
	file, err := Read(t.Context(), []byte(data), options)
	if err != nil {
		return "error: " + err.Error()
	}
	var rows []string
	for _, row := range file.Rows {
		var parts []string
		if row.Filtered {
			parts = append(parts, "filtered")
		}
		for _, f := range fields.Columns {
			if value := f.Cell(row.Instance); value != "" && value != "STATE_UNSPECIFIED" {
				parts = append(parts, f.Column+"="+value)
			}
		}
		rows = append(rows, strings.Join(append(parts, row.Problems...), " "))
	}
	if file.Partial {
		rows = append(rows, "partial")
	}
	if all := fmt.Sprint(file.Rows, file.Report); strings.Contains(all, "hunter2") {
		t.Errorf("a password shows in %s", all)
	}
	return strings.Join(rows, "; ")
}

const (
	plain     = "Hostname,IP Address,Serial number,Zone\nn1,192.0.2.1,0123,Köln\nn2,192.0.2.2,B,no\n"
	plainRows = "name=n1 zone=Köln ip=192.0.2.1 serial=0123; name=n2 zone=no ip=192.0.2.2 serial=B"
)

func savedForms(t testing.TB) map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, ",", "\t"))
	book := excelize.NewFile()
	for i, row := range [][]any{{"Servers"}, {}, {"Hostname", "IP Address", "Serial number", "Zone"}, {"n1", "192.0.2.1", 123, "Köln"}, {"n2", "192.0.2.2", "B", "no"}} {
		_ = book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row)
	}
	zeros, _ := book.NewStyle(&excelize.Style{CustomNumFmt: new("0000")})
	_ = book.SetCellStyle("Sheet1", "C4", "C4", zeros)
	_ = book.MergeCell("Sheet1", "A1", "D1")
	xlsx, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{
		"plain": plain, "BOM": "\ufeff" + plain, "UTF-16": utf16, "xlsx": xlsx.String(),
		"CRLF": strings.ReplaceAll(plain, "\n", "\r\n"), "CR": strings.ReplaceAll(plain, "\n", "\r"),
		"semicolons": "sep=;\n" + strings.ReplaceAll(plain, ",", ";"), "pipes": strings.ReplaceAll(plain, ",", "|"),
		"a title":       "Site: Frankfurt\nServer,,\n\n" + plain,
		"a code fence":  "```csv\n" + plain + "```\n",
		"blank rows":    strings.ReplaceAll(plain, "\n", "\n,,,\n\n"),
		"spaces":        strings.ReplaceAll(plain, ",", " ,\u00a0 "),
		"letter case":   strings.Replace(plain, "Hostname,IP Address", "HOST_NAME,ipAddress", 1),
		"surplus cells": strings.NewReplacer("Köln", "Köln,x,y", ",no", ",no,,z").Replace(plain),
		"YAML":          "- {name: n1, zone: Köln, addresses: [192.0.2.1], hardware: {serial: 0123}}\n- name: n2\n  zone: no\n  addresses: [{address: 192.0.2.2}]\n  hardware: {serial: B}\n",
	}
}

func TestHoweverAFileIsSavedItReadsTheSame(t *testing.T) {
	for name, data := range savedForms(t) {
		want := plainRows
		if name == "YAML" { // an address without a type is left for the daemon to tell
			want = strings.NewReplacer(" ip=192.0.2.1", "", " ip=192.0.2.2", "").Replace(want)
		}
		if got := read(t, data, Options{}); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestMergedCellsCountForEachRow(t *testing.T) {
	book := excelize.NewFile()
	for i, row := range [][]any{{"name", "zone"}, {"a", "z"}, {"b"}} {
		_ = book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row)
	}
	_ = book.MergeCell("Sheet1", "B2", "B3")
	xlsx, _ := book.WriteToBuffer()
	if got := read(t, xlsx.String(), Options{}); got != "name=a zone=z; name=b zone=z" {
		t.Error(got)
	}
}

// The daemon stores a digest of each row of its seed. If a release reads the same file into other bytes, it needs a
// migration such as seed.DropDigests. Otherwise it takes the row for a new one, and registers a purged machine.
func TestARowHasOnlyWhatItsFileGives(t *testing.T) {
	for _, data := range []string{"name,serial,bmc\nn1,,\n", "name: n1\n"} {
		file, err := Read(t.Context(), []byte(data), Options{})
		if err != nil || !proto.Equal(file.Rows[0].Instance, &musterv1.Instance{Name: "n1"}) {
			t.Errorf("%q is read as %v (%v)", data, file, err)
		}
	}
}

func TestAnExportSpeaksForEveryFieldThoughItLeavesOutTheEmptyOnes(t *testing.T) {
	file, err := Read(t.Context(), []byte("instances:\n- {id: a, name: n1, state: ACTIVE}\n"), Options{Replace: true})
	if err != nil {
		t.Fatal(err)
	}
	for _, column := range []string{"zone", "notes", "maintenance", "variables"} {
		if !slices.Contains(file.Replace, column) {
			t.Errorf("%s is not among %q", column, file.Replace)
		}
	}
}

func TestWhatTheDaemonAddsToARecordIsPassedOver(t *testing.T) {
	const record = "name: n1\nnode: {name: n1, ready: true}\npoolStatus: {state: PARKED}\nimpact: {needsConfirmation: false}\n"
	if got := read(t, record, Options{}); got != "name=n1" {
		t.Error(got)
	}
}

const netboxCSV = "ID,Name,Status,Site,Rack,Role,Type,Cluster,IP Address\n7,n1,Active,FRA 1,Rack 12,Server,R650,vmware,192.0.2.1/24\n8,sw1,Active,FRA 1,—,Core Switch,QFX,,\n9,,Active,FRA 1,,Server,Shelf,,\n"

var samples = []struct {
	promise, data string
	options       Options
	want          string
}{
	{"NetBox's ID and Cluster columns are not read", netboxCSV, Options{Map: []string{"zone=site"}, Where: []string{"role=server"}, Set: []string{"cluster=prod"}},
		"name=n1 cluster=prod zone=FRA 1 rack=Rack 12 instanceType=R650 ip=192.0.2.1/24; filtered name=sw1 cluster=prod zone=FRA 1 instanceType=QFX; filtered cluster=prod"},
	{"one column can fill two fields", "name,site\nn1,fra\n", Options{Map: []string{"zone=site", "labels.example.com/site=site"}}, "name=n1 zone=fra labels=example.com/site=fra"},
	{"columns can be joined", "Label,Site\nn1,fra\n,\nn2,\n", Options{Map: []string{"name={Label}.{site}"}}, `name=n1.fra; name: the column "Site" is blank`},
	{"a machine in no rack gets none", "name,hall,rack\nn1,h1,r1\nn2,h1,\n", Options{Map: []string{"rack={hall}-{rack}"}}, "name=n1 rack=h1-r1; name=n2"},
	{"passwords cannot be joined", "name,password\nn1,hunter2", Options{Map: []string{"serial={name}{password}"}}, "error: --map"},
	{"a key's capitals may be a style", "NAME,VARIABLES.DISK\nn1,/dev/sdb\n", Options{ForApproval: true}, "error: the capitals in the column"},
	{"unless only the key has them", "name,labels.GPU\nn1,a\n", Options{}, "name=n1 labels=GPU=a"},
	{"totals need no name", "serial,name,rackUnit\nTotal,,9\n", Options{}, "serial=Total it looks like a row of totals"},
	{"a bad number has no place but its record's", "name: n1\nrackUnit: top\n", Options{}, "name=n1 invalid value"},
	{"a missing column is named", netboxCSV, Options{Where: []string{"Roll=Server"}}, `error: --where: there is no column "Roll"; did you mean "Role"?`},
	{"a column of row numbers is not read as ids", "ID,Host\n1,n1\n", Options{}, "name=n1"},
	{"lists are split", "hostname,mac,labels,bmc_ip,bmc_password\nn1,m1|m2,a=1|b=2,192.0.2.9,hunter2", Options{}, "name=n1 macs=m1 m2 labels=a=1 b=2 bmc=192.0.2.9"},
	{"a shifted row shows no password", "hostname,mac,bmc_password\nn1,hunter2\nn2,m,hunter2", Options{}, "name=n1 it has 2 cells, but the header has 3"},
	{"passwords cannot be mapped", "name,password\nn1,hunter2", Options{Map: []string{"serial=password"}}, "error: --map"},
	{"a single long row is an error", "name,rack,zone\nn1,r,1,\nn2,r2,b\n", Options{}, "name=n1 it has 4 cells"},
	{"a serial that a spreadsheet has damaged is an error", "name,serial\nn1,1.23457E+11\n", Options{}, "name=n1 serial: a spreadsheet has turned"},
	{"an inch sign is not a quote", "name,rack\nn1,19\" A\nn2,b\n", Options{}, `name=n1 rack=19" A; name=n2 rack=b`},
	{"a quote that is never closed is an error", "name,rack\nn1,\"a\nn2,b\n", Options{}, "error: "},
	{"ditto marks do not join two rows", "name,notes,ip\na,\",192.0.2.1\nb,\",192.0.2.2\n", Options{}, "error: line 2 has a cell that runs on"},
	{"a note may span lines", "name,notes,ip\na,\"one\ntwo\",192.0.2.1\n", Options{}, "name=a ip=192.0.2.1"},
	{"of the later fields, people's sheets give only notes", "Name,Provider ID,Notes,Rack Unit,External ID,Maintenance\nn1,k3s://n1,loud,4-5,7,gold\nn2\n",
		Options{}, "name=n1 providerId=k3s://n1 notes=loud; name=n2"},
	{"--map reads a later field", "Name,Position\nn1,12.0\n", Options{Map: []string{"rackUnit=Position"}}, "name=n1 rackUnit=12"},
	{"an export gives the fields that other files do not", "name,hostnameAddress,providerId,rackUnit,externalId,maintenance\nn1,,,4,7,yes: disk\n",
		Options{}, "name=n1 rackUnit=4 externalId=7 maintenance=yes: disk"},
	{"a row is never taken for the header", "Hostname,Role,Kind,Password\nsrv1,Server,Rack,hunter2\n", Options{}, "name=srv1"},
	{"a second header is an error", "name,ip,x\na,192.0.2.1\nHostname,IP Address,Serial\n", Options{}, "name=a ip=192.0.2.1; name=Hostname ip=IP Address it looks like"},
	{"passwords under other headings are not read", "name,BMC Credentials,labels.bmc_password\nn1,hunter2,hunter2\n", Options{}, "name=n1"},
	{"a password with a comma shifts nothing", "name,password,rack\na,x,hunter2,r\nb,x,hunter2,r\n", Options{}, "name=a it has 4 cells"},
	{"extra cells in only one row are an error", "name,rack,zone\na,r,z,\nb,r,1,z\n", Options{}, "name=a zone=z rack=r; name=b it has 4 cells"},
	{"Cluster is read in a sheet that is not NetBox's", "Name,Site,Role,Cluster\ncp-1,ams,cp,edge\n", Options{}, "name=cp-1 cluster=edge"},
	{"labels are filled key by key", "name,labels\nn1,a=own\n", Options{Set: []string{"labels=a=1", "labels=b=2"}}, "name=n1 labels=a=own b=2"},
	{"--only can name one label", "name: n1\nlabels: {x: a, y: b}", Options{Only: []string{"labels.x"}}, "name=n1 labels=x=a"},
	{"Ansible's numbers are not trusted", `{"_meta":{"hostvars":{"a":{"serial":83}}}}`, Options{Map: []string{"serial=serial"}}, "name=a serial=83 serial: Ansible has read it"},
	{"YAML in a Markdown block is not a table", "```yaml\nname: n1\nmacs:\n- m\n```\n", Options{}, "error: it starts with ```"},
	{"a table needs a header", "n1,192.0.2.1\n", Options{}, "error: no row is a header"},

	{"JSON Lines", `{"name":"n1","hardware":{"serial":123456789012345678901}}` + "\n" + `{"name":"n2","zome":"a"}`, Options{}, "name=n1 serial=123456789012345678901; name=n2 zome: is not a field"},
	{"JSON that is cut short", `[{"name":"n1"},`, Options{}, "error: it is not valid JSON"},
	{"a comment before JSON", "// today\n{\n\"macs\": [\n\"m\"]}\n", Options{}, "error: it is not valid JSON: line 1: JSON has no comments"},
	{"a comment within JSON", "[{\"name\": \"n1\",\n\n/* old */\n\"zone\": \"a\"}]", Options{}, "error: it is not valid JSON: line 3: JSON has no comments"},
	{"a comment is no part of a value", "{\"name\": \"n1\",\n\"rack\": 12 // old\n}", Options{}, "error: it is not valid JSON: line 2: JSON has no comments"},
	{"a prompt before JSON", "$ cat n1\n{\n\"macs\": [\n\"m\"]}\n", Options{}, "error: line 3 is JSON or YAML, but line 1 is not"},
	{"a comment before YAML", "// today\n- name: n1\n  macs:\n  - m\n", Options{}, "error: line 2 is JSON or YAML, but line 1 is not"},
	{"YAML in brackets", "[{name: n1, zone: no},\n {name: n2}] # two\n", Options{}, "name=n1 zone=no; name=n2"},
	{"YAML in braces", "{instances: [{\"name\": n1},]}", Options{}, "name=n1"},
	{"an error in such YAML", "[{name: n1},\n{name: n2, name: n3}]", Options{}, "error: it is not valid YAML: line 2"},
	{"Python's None is no zone", "[{'name': 'n1', 'zone': None}]", Options{}, `error: it is not valid YAML: line 1: the value of "zone"`},
	{"an unknown alias", "name: n1\npassword: *hunter2\n", Options{}, "error: it is not valid YAML: line 2: an unknown alias"},
	{"a repeated key", "name: a\nname: b\n", Options{}, `error: it is not valid YAML: line 2: the key "name" is given twice`},
	{"YAML anchors", "- &a {name: n1, zone: a}\n- {<<: *a, name: n2}\n", Options{}, "name=n1 zone=a; name=n2 zone=a"},
	{"a page of muster's list", `{"instances":[{"name":"n1"}],"nextPageToken":"x"}`, Options{}, "name=n1; partial"},
	{"a page of NetBox's", `{"count":1,"next":"http://netbox.example/2","results":[{"name":"n1","device_type":{"model":"R650"},"device_role":{"name":"Server"},
		"status":{"value":true,"label":"Active"},"site":{"name":"FRA"},"primary_ip4":{"address":"192.0.2.1/24"},"rack":null}]}`,
		Options{Where: []string{"Role=Server", "status!=offline"}, Map: []string{"zone=Site"}}, "name=n1 zone=FRA instanceType=R650 ip=192.0.2.1/24; partial"},
	{"Ansible's list", `{"_meta":{"hostvars":{"a":{"ansible_host":"203.0.113.1","ip":"192.0.2.1","ansible_password":"hunter2"},"b":{"ansible_host":"b.example.com"}}},
		"k8s":{"children":["node"]},"node":{"hosts":["a","192.0.2.3"]},"db":{"hosts":["b"]}}`,
		Options{Where: []string{"group=k8s"}}, "name=192.0.2.3 ip=192.0.2.3; name=a ip=192.0.2.1; filtered name=b"},
	{"Nodes", "kind: Node\nmetadata: {name: n1, labels: {theirs: x, node.kubernetes.io/instance-type: k3s, topology.kubernetes.io/zone: a}}\nspec: {providerID: 'k3s://n1'}\n" +
		"status: {addresses: [{type: InternalIP, address: HIDDEN}, {type: Hostname, address: n1}, {type: ExternalIP, address: 203.0.113.1}]}\n",
		Options{}, "name=n1 zone=a externalIp=203.0.113.1 providerId=k3s://n1"},
	{"Pods are refused", `{"kind":"List","items":[{"kind":"Pod","metadata":{"name":"p"}}]}`, Options{}, "error: it is JSON or YAML of no known format"},
}

func TestFormats(t *testing.T) {
	for _, c := range samples {
		if got := read(t, c.data, c.options); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.promise, got, c.want)
		}
	}
}

func TestStaticAnsibleFilesGoThroughAnsible(t *testing.T) {
	const ini = "[master]\nn[1:2]\n[node]\n192.0.2.3 ansible_password=hunter2\n[all:children]\nmaster\nnode\n"
	if _, err := exec.LookPath("ansible-inventory"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("ansible-inventory is missing")
	}
	t.Setenv("LC_ALL", "C")
	for data, want := range map[string]string{
		ini:                     "name=192.0.2.3 ip=192.0.2.3; name=n1; name=n2",
		"\ufeff[all]\r\nn1\r\n": "name=n1",
		"all:\n  hosts:\n    n1: {ansible_host: 192.0.2.1}\n": "name=n1 ip=192.0.2.1",
	} {
		if got := read(t, data, Options{}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	t.Setenv("PATH", "")
	if got := read(t, ini, Options{}); !strings.Contains(got, "ansible-inventory -i FILE --list | muster import -") {
		t.Errorf("without Ansible: %s", got)
	}
}

// No file makes the readers panic, or yields a row that cannot be sent.
func FuzzRead(f *testing.F) {
	f.Setenv("PATH", "")
	for _, data := range savedForms(f) {
		f.Add([]byte(data))
	}
	for _, c := range samples {
		f.Add([]byte(c.data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := Read(t.Context(), data, Options{}); err == nil {
			if _, err := proto.Marshal(&musterv1.ImportInstancesRequest{Rows: file.Rows}); err != nil {
				t.Error(err)
			}
		}
	})
}

// An exported cell is never a formula, and reads back as it was.
func FuzzExportedCells(f *testing.F) {
	for _, serial := range []string{"=cmd|' /C calc'!A0", "+1", "-1", "@a", "'=a", `a,"b"`, "1E+5", "#REF!", "-", "N/A"} {
		f.Add(serial)
	}
	f.Fuzz(func(t *testing.T, serial string) {
		if serial != strings.TrimSpace(serial) || !utf8.ValidString(serial) || strings.ContainsFunc(serial, func(r rune) bool { return !strconv.IsPrint(r) }) {
			return // the daemon stores no such serial
		}
		var table bytes.Buffer
		writer := NewCSVWriter(&table)
		if err := writer.WriteHeader(); err != nil {
			t.Fatal(err)
		}
		if err := writer.Write(&musterv1.Instance{Name: "n1", Hardware: &musterv1.Hardware{Serial: serial}}, true); err != nil {
			t.Fatal(err)
		}
		lines, err := splitLines(table.String(), ',', false, -1)
		for _, cell := range lines[1].cells {
			if err != nil || strings.IndexAny(cell, "=+-@") == 0 {
				t.Errorf("the cell %q is a formula (%v)", cell, err)
			}
		}
		file, err := Read(t.Context(), table.Bytes(), Options{})
		if err != nil || len(file.Rows) != 1 || len(file.Rows[0].Problems) > 0 || file.Rows[0].Instance.Hardware.GetSerial() != serial {
			t.Errorf("%q came back as %v (%v)", serial, file, err)
		}
	})
}
