package render

import (
	"encoding/json"
	"errors"
	"net/netip"
	"os/exec"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/muster-ccm/muster/internal/fleet/subnet"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var subnets = []*musterv1.Subnet{
	{Cidr: "192.0.2.0/24", Gateway: "192.0.2.1", Dns: []string{"192.0.2.53"}},
	{Cidr: "2001:db8::/64", Gateway: "fe80::1"},
	{Cidr: "198.51.100.0/25", Gateway: "198.51.100.1", Vlan: 20, Mtu: 9000},
	{Cidr: "198.51.100.128/25", Vlan: 30},
	{Cidr: "203.0.113.200/32", Gateway: "203.0.113.1"},
}

func machineWith(ips ...string) Machine {
	m := Machine{record: &musterv1.Instance{
		Name: "n1", Zone: "no", Labels: map[string]string{"gpu": "a100"}, Variables: map[string]string{"disk": "/dev/sdb"},
		Taints: []*musterv1.Taint{{Key: "gpu", Effect: "NoSchedule"}}, Hardware: &musterv1.Hardware{Serial: "A 1", Macs: []string{"00:00:5e:00:53:01"}},
	}}
	for _, text := range ips {
		ip := netip.MustParseAddr(text)
		a := address{IP: text, IPv6: ip.Is6()}
		for _, s := range subnets {
			if subnet.Prefix(s).Contains(ip) {
				a.subnet = s
			}
		}
		m.addresses = append(m.addresses, a)
	}
	return m
}

func TestTemplates(t *testing.T) {
	m := machineWith("192.0.2.7", "2001:db8::7", "203.0.113.7")
	for text, want := range map[string]string{
		`{{ .Name }} {{ json .Zone }} {{ .Labels.gpu }} {{ join "," .Taints }}`:                   `n1 "no" a100 gpu:NoSchedule`,
		`{{ .Hardware.Serial }} {{ raw .Hardware.Serial }} {{ shell .Hardware.Serial }}`:          `"A 1" A 1 'A 1'`,
		`{{ base64 .Hardware.Serial }} {{ dataURL .Name }}`:                                       `QSAx data:;base64,bjE=`,
		`{{ .Variables.disk | default "x" }} {{ .Variables.none | default "x" }}`:                 `"/dev/sdb" x`,
		`{{ if .Variables.none }}a{{ else if $.Labels.none }}b{{ else }}c{{ end }}`:               `c`,
		`{{ with index .Addresses 0 }}{{ .IP }}/{{ .Prefix }} {{ .Netmask }} {{ .DNS }}{{ end }}`: `192.0.2.7/24 255.255.255.0 [192.0.2.53]`,
		`{{ .KubeletFlags }}`: `--cloud-provider=external --hostname-override=n1 --node-ip=192.0.2.7,2001:db8::7`,
		`{{ printf "/srv/%s" .Hardware.Serial | shell }} {{ printf "%d" .Hardware.Serial }}`: `'/srv/A 1' "%\u0021d\u0028string=A 1\u0029"`,
		`{{ define "a" }}{{ .Name }}{{ end }}{{ template "a" . }}`:                           `n1`,
		`{{ indent 2 "a\nb" }}`: "  a\n  b",
	} {
		if got, err := m.Template("user-data", text); err != nil || got != want {
			t.Errorf("%s: got %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestATemplateThatFailsSaysWhy(t *testing.T) {
	m := machineWith("203.0.113.7")
	for text, want := range map[string]string{
		"a\n{{ .Name ":        "user-data:2",
		"a\n\n{{ .Unknown }}": "user-data:3",
		`{{ define "a" }}{{ template "a" }}{{ end }}`:                             "only the file itself",
		`{{ template "user-data" }}`:                                              "only the file itself",
		strings.Repeat("{{ if 1 }}", 100_000):                                     "more than 5000 actions",
		"{{" + strings.Repeat("(", 9000) + "1" + strings.Repeat(")", 9000) + "}}": "nested more than",
		"{{ eq" + strings.Repeat(" 1", 501) + " }}":                               "more than 500 words",
		`{{ .Variables.none }}`:                                                   `no entry for key "none"`,
		`{{ (index .Addresses 0).Gateway }}`:                                      "203.0.113.7 lies in no subnet",
		`{{ range 100000000000 }}{{ end }}`:                                       "the template ",
		`{{ printf "%999999999d" 1 }}`:                                            "a width of at most 99",
		`{{ range 100 }}` + strings.Repeat("x", 100_000) + `{{ end }}`:            "more than 4 MiB",
		`{{ $a := "x" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}`:            "the template ",
	} {
		if got, err := m.Template("user-data", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %.60q (%v), want an error with %q", text, got, err, want)
		}
	}
}

var hostileTexts = []string{
	"plain", `a"b`, `a\`, "a\nb: c", "a: b", "a #b", "a, b]", "a}", "'; touch x; '", "$(id) `id`", "{{ 6*7 }}", "${muster-seed} || shell", "a\u2028b", "*a", "", "x;echo y;",
}

func FuzzFreeTextChangesNoStructure(f *testing.F) {
	for _, text := range hostileTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r >= 0x80 && r < 0xa0 || r >= 0xfeff }) {
			t.Skip("a record cannot have it")
		}
		m := machineWith()
		m.record.Hardware.Serial, m.record.Variables = text, map[string]string{"v": text}
		render := func(file, template string) []byte {
			got, err := m.Template(file, template)
			if err != nil {
				t.Fatal(err)
			}
			return []byte(got)
		}

		want := map[string]any{"a": text, "b": []any{text, "end"}, "c": map[string]any{"v": text}}
		var fromYAML, fromJSON map[string]any
		file := render("user-data", "a: {{ .Hardware.Serial }}\nb: [{{ json .Variables.v }}, end]\nc: {{ json .Variables }}\n")
		if err := yaml.Unmarshal(file, &fromYAML); err != nil || !reflect.DeepEqual(fromYAML, want) {
			t.Errorf("%s reads as %v (%v)", file, fromYAML, err)
		}
		file = render("user-data", `{"a": {{ .Hardware.Serial }}, "b": [{{ .Variables.v }}, "end"], "c": {{ json .Variables }}}`)
		if err := json.Unmarshal(file, &fromJSON); err != nil || !reflect.DeepEqual(fromJSON, want) {
			t.Errorf("%s reads as %v (%v)", file, fromJSON, err)
		}
		var inPlainText map[string]string
		file = render("user-data", "a: serial {{ .Hardware.Serial }} end\n")
		if err := yaml.Unmarshal(file, &inPlainText); err != nil || len(inPlainText) != 1 || !strings.HasSuffix(inPlainText["a"], " end") {
			t.Errorf("%s reads as %v (%v)", file, inPlainText, err)
		}
		file = render(IPXE, "{{ .Hardware.Serial }}{{ json .Variables }}{{ shell .Variables.v }}")
		if strings.ContainsAny(string(file), " \t\r\n$|&;#\\") {
			t.Errorf("iPXE gets %s", file)
		}
	})
}

func TestAShellWordArrivesWholeOrTheFileFails(t *testing.T) {
	for _, text := range hostileTexts {
		for _, template := range []string{"run: |\n  printf %s {{ shell .Hardware.Serial }}\n", "run: printf %s {{ shell .Hardware.Serial }}\n",
			`{"run": "printf %s {{ shell .Hardware.Serial }}"}`, `{"run": {{ printf "printf %%s %s" (shell .Hardware.Serial) | json }}}`} {
			m := machineWith()
			m.record.Hardware.Serial = text
			file, err := m.Template("user-data", template)
			if err != nil {
				if isSafePlace := strings.Contains(template, "|"); isSafePlace && !strings.ContainsAny(text, "\n\u2028") {
					t.Errorf("%q in %q: %v", text, template, err)
				}
				continue
			}
			if regexp.MustCompile(`\{[{%#]`).MatchString(file) {
				t.Errorf("Jinja would expand %s", file)
			}
			var document map[string]string
			if err := yaml.Unmarshal([]byte(file), &document); err != nil || len(document) != 1 {
				t.Fatalf("%s reads as %v (%v)", file, document, err)
			}
			if got, err := exec.Command("sh", "-c", document["run"]).Output(); err != nil || string(got) != text {
				t.Errorf("%s prints %q (%v), want %q", file, got, err, text)
			}
		}
	}
}

func TestFreeTextBetweenAShellsQuotesRunsNothing(t *testing.T) {
	for _, text := range hostileTexts {
		m := machineWith()
		m.record.Hardware.Serial = text
		script, err := m.Template("user-data", `: "serial {{ .Hardware.Serial }}"`)
		if got, shellErr := exec.Command("sh", "-c", script).CombinedOutput(); err != nil || shellErr != nil || len(got) > 0 {
			t.Errorf("%s prints %q (%v, %v)", script, got, err, shellErr)
		}
	}
}

func TestNetworkConfig(t *testing.T) {
	const first, second = "00:00:5e:00:53:01", "00:00:5e:00:53:02"
	for _, c := range []struct {
		name          string
		ips           []string
		macs, uplinks []string
		want          string // with ' for "
	}{
		{name: "both families on the only NIC", ips: []string{"192.0.2.7", "2001:db8::7"}, macs: []string{first},
			want: "'addresses':['192.0.2.7/24','2001:db8::7/64'],'routes':[{'to':'0.0.0.0/0','via':'192.0.2.1'},{'to':'::/0','via':'fe80::1'}]"},
		{name: "two uplinks make a bond", ips: []string{"192.0.2.7"}, uplinks: []string{first, second},
			want: "'bond0':{'interfaces':['uplink0','uplink1'],'parameters':{'mii-monitor-interval':'100','mode':'active-backup'},'addresses'"},
		{name: "a VLAN's MTU reaches its NIC", ips: []string{"198.51.100.7"}, macs: []string{first}, want: "'uplink0':{'match':{'macaddress':'00:00:5e:00:53:01'},'mtu':9000}"},
		{name: "another VLAN gets no jumbo frames", ips: []string{"198.51.100.7", "198.51.100.200"}, macs: []string{first},
			want: "'id':30,'link':'uplink0','mtu':1500"},
		{name: "a family has one default route", ips: []string{"192.0.2.7", "198.51.100.7"}, macs: []string{first}, want: "['198.51.100.7/25']}"},
		{name: "a gateway outside the subnet is on-link", ips: []string{"203.0.113.200"}, macs: []string{first},
			want: "['203.0.113.200/32'],'routes':[{'to':'0.0.0.0/0','via':'203.0.113.1','on-link':true}]"},
		{name: "no NIC is guessed", ips: []string{"192.0.2.7"}, macs: []string{first, second}, want: "muster set n1 --uplink"},
		{name: "an uplink is the machine's own", ips: []string{"192.0.2.7"}, macs: []string{first}, uplinks: []string{second}, want: "not one of its MACs"},
		{name: "no prefix is guessed", ips: []string{"192.0.2.7", "203.0.113.7"}, macs: []string{first}, want: "203.0.113.7 lies in no subnet"},
		{name: "the gateway is no machine's", ips: []string{"192.0.2.1"}, macs: []string{first}, want: "is the gateway"},
		{name: "nor is the broadcast address", ips: []string{"192.0.2.255"}, macs: []string{first}, want: "first or last"},
		{name: "an address is needed", macs: []string{first}, want: "no internal IP"},
	} {
		m := machineWith(c.ips...)
		m.record.Hardware.Macs, m.record.Network = c.macs, &musterv1.Network{Uplinks: c.uplinks}
		got, err := m.NetworkConfig()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(strings.ReplaceAll(got, `"`, "'"), c.want) {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestATemplateIsRefusedBeforeItTakesMuchMemory(t *testing.T) {
	const word = "run: |\n  {{ shell \"a;b\" }}\n"
	const large = `{{ $a := "<<<<" }}{{ range 20 }}{{ $a = print $a $a }}{{ end }}`
	for name, text := range map[string]string{
		"a long list":     word + "list: [{{ range 60000 }}1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,{{ end }}1]",
		"a long mapping":  word + "keys: { {{ range 60000 }}a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,{{ end }}a}",
		"nested lists":    word + "list:\n{{ range 60000 }}- - - - - - - - - - - - - - - 1\n{{ end }}",
		"a growing value": large + `{{ $b := js $a $a $a $a $a }}`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := machineWith().Template("user-data", text)
		runtime.ReadMemStats(&after)
		if mib := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || mib > 64 {
			t.Errorf("%s took %d MiB, and gave the error %v", name, mib, err)
		}
	}
}

func TestALargeFileWithAShellWordIsServed(t *testing.T) {
	text := "run: |\n  {{ shell \"a;b\" }}\nfile: |\n" + strings.Repeat("  - name: some value of a manifest\n", 20_000)
	synctest.Test(t, func(t *testing.T) { // its clock stands still, so a slow computer cannot use up the second
		if _, err := machineWith().Template("user-data", text); err != nil {
			t.Error(err)
		}
	})
}

func TestCostlyTemplatesTakeTurnsAndKeepNoOtherWaiting(t *testing.T) {
	if !slowLane.places.TryAcquire(2) {
		t.Fatal("an earlier run has kept its place")
	}
	defer slowLane.places.Release(2)
	if got, err := machineWith().Template("user-data", "{{ .Name }}"); got != "n1" {
		t.Errorf("an ordinary template gives %q (%v)", got, err)
	}
	if _, err := machineWith().Template("user-data", "{{ range 200000 }}x{{ end }}"); !errors.Is(err, ErrBusy) {
		t.Errorf("a costly template gives %v, want ErrBusy", err)
	}
}

func TestOneMisplacedShellWordDoesNotHideAnother(t *testing.T) {
	text := "a: echo {{ shell \"x: y\" }}\nb: echo {{ shell \"v: w\" }}\n"
	if got, err := machineWith().Template("user-data", text); !errors.Is(err, errWordBreaksDocument) {
		t.Errorf("got %q (%v)", got, err)
	}
}
