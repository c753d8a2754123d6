package manifest

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readText(text string) ([]*Document, error) { return Read([]string{"-"}, strings.NewReader(text)) }

const n1 = "kind: Machine\nname: n1\n"

func TestAValueIsWhatWasWritten(t *testing.T) {
	for text, want := range map[string]string{
		n1 + "zone: no\nrack: 1e3\nrackUnit: 010\nhardware: {serial: 0012345, macs: [00:11:22:33:44:55, 001122334466]}\nlabels: {1.10: 1.10, on: 2027-01-01}": `"machine":{
			"name":"n1","zone":"no","rack":"1e3","rackUnit":10,"labels":{"1.10":"1.10","on":"2027-01-01"},
			"hardware":{"serial":"0012345","macs":["00:11:22:33:44:55","001122334466"]}}`,
		n1 + "state: retired\ninstance_type: a\nmaintenance: {reason: ''}":      `"machine":{"name":"n1","state":"RETIRED","instanceType":"a","maintenance":{}}`,
		n1 + "zone: ''\naliases: []\nlabels: {}\ntaints: [{key: a, value: ''}]": `"machine":{"name":"n1","taints":[{"key":"a"}]},"clear":["zone","aliases"]`,
		"kind: MachinePool\nminSize: 0\nforceOff: yes\nbootTimeout: 1h 30m\nminOffTime: 1d": `"clear":["minSize"],
			"machinePool":{"forceOff":true,"bootTimeout":"5400s","minOffTime":"86400s"}`,
		"\ufeff{\r\n\t\"$schema\": \"x\",\r\n\t\"kind\":\"Subnet\",\"cidr\":\"192.0.2.0\\/24\"}": `"subnet":{"cidr":"192.0.2.0/24"}`,
		"- &a {kind: Machine, name: a, zone: z}\n- {name: b, <<: *a}":                            `"machine":{"name":"b","zone":"z"}`,
		"---\n# nothing\n---\n" + n1 + "---\n":                                                   `"machine":{"name":"n1"}`,
	} {
		documents, err := readText(text)
		must(t, err)
		got, wanted := documents[len(documents)-1].Manifest, new(musterv1.Manifest)
		must(t, protojson.Unmarshal([]byte("{"+want+"}"), wanted))
		if got.Location = ""; !proto.Equal(got, wanted) {
			t.Errorf("%s\ngives %v", text, got)
		}
	}
}

func TestAnErrorNamesTheLineAndTheField(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "stdin: it has no manifest",
		"# kind: Machine\n":                   "stdin: it has no manifest",
		"[]":                                  "stdin: it has no manifest",
		"name,ip\nn1,192.0.2.1\n":             "stdin:1: this is not a manifest",
		`{"kind": "Machine", "name": "n`:      "stdin: found unexpected end of stream",
		"name: n1\n":                          "stdin:1: kind: is required",
		"kind: machine\n":                     `stdin:1: kind: "machine" is not a kind; did you mean "Machine"?`,
		n1 + "zon: a\n":                       `stdin:3: zon: is not a field; did you mean "zone"?`,
		n1 + n1:                               "stdin:3: kind: is on line 1 too",
		n1 + "labels:\n  a: b\n  a: c\n":      "stdin:5: labels.a: is on line 4 too",
		n1 + "rackUnit: 1\nrack_unit: 2\n":    "stdin:4: rackUnit: is given in two ways",
		n1 + "zone:\n":                        "stdin:3: zone: has no value",
		n1 + "labels:\n":                      "stdin:3: labels: must have keys",
		n1 + "zone: !a b\n":                   "stdin:3: zone: starts with !",
		n1 + "zone: {{ zone }}\n":             "stdin:3: zone: must be one value",
		n1 + "rackUnit: 1.5\n":                `stdin:3: rackUnit: "1.5" is not a whole number`,
		n1 + "aliases: a\n":                   "stdin:3: aliases: must be a list",
		n1 + "addresses:\n- 192.0.2.1\n":      "stdin:4: addresses[0]: must have keys with their values, from type, address",
		n1 + "hardware: {facts: {}}\n":        "stdin:3: hardware.facts: is set by muster",
		n1 + "source: netbox\n":               "stdin:3: source: is set by muster",
		n1 + "labels: &a {<<: [*a, *a]}\n":    "stdin:3: labels: its aliases stand for too much",
		"kind: AddressPool\nhold: 60\n":       `stdin:2: hold: "60" is not a duration`,
		"kind: BootProfile\nipxeFile: lost\n": "stdin:2: ipxeFile: open lost",
		exportStart + "\n" + n1:               "stdin: it is an export that lacks its end",
	} {
		if documents, err := readText(text); err == nil || !strings.Contains(err.Error(), want) || documents != nil {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestADirectoryIsReadWholeOrNotAtAll(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, text := range map[string]string{
		"repo/a.YML": n1, "repo/README.md": "x", "repo/.github/ci.yaml": "on: push", "elsewhere/n2.json": `{"kind": "Machine", "name": "n2"}`,
		"repo/boot/web.yaml": "kind: BootProfile\nname: web\nuserDataFile: files/user.yaml", "repo/boot/files/user.yaml": "#cloud-config\na: {{ .Name }}\n",
	} {
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	must(t, os.Symlink("../elsewhere", "repo/link"))
	documents, err := Read([]string{"repo", "./repo/a.YML"}, nil)
	must(t, err)
	if len(documents) != 3 || documents[0].MayBeCut || !documents[1].MayBeCut || documents[2].MayBeCut ||
		documents[1].GetBootProfile().UserData != "#cloud-config\na: {{ .Name }}\n" || documents[1].Locate("userData") != "repo/boot/web.yaml:3" {
		t.Fatal(documents)
	}

	must(t, os.Truncate("repo/boot/files/user.yaml", 0))
	must(t, os.Mkdir("repo/submodule", 0o700))
	must(t, os.MkdirAll("bare/.git", 0o700))
	for path, want := range map[string]string{"repo/boot": "user.yaml is empty", "repo": "submodule is empty", "bare": "has no .yaml", "lost": "no such file"} {
		if _, err := Read([]string{path}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

func TestAnyTextSurvivesAnExport(t *testing.T) {
	must(t, flag.Set("rapid.seed", "20270101"))
	must(t, flag.Set("rapid.checks", "2000"))
	pieces := rapid.SampledFrom([]string{"\n", "\n", " ", "\t", "\r\n", "a", "no", "null", "~", "007", "---", "...", "#", ": ", "'", `"`, "ü", "\u2028", "\x1b", "<<", "- "})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "text"), "")
		machine := &musterv1.Instance{Name: "n1", Variables: map[string]string{"v": text}, Aliases: []string{text}}
		profile := &musterv1.BootProfile{Name: "p", UserData: text}
		exported, err := Export([]proto.Message{machine, profile})
		if err != nil {
			t.Fatal(err)
		}
		read, err := readText(string(exported))
		if err != nil || !proto.Equal(read[0].GetMachine(), machine) || !proto.Equal(read[1].GetBootProfile(), profile) {
			t.Fatalf("%s\ngives %v, %v", exported, read, err)
		}
	})
}
