package merge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/importer"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// importText imports a file's valid rows as the whole truth of a source, and returns a line for each result.
func importText(t *testing.T, f *fleettest.Fleet, text string) string {
	t.Helper()
	file, err := importer.Read(t.Context(), []byte(text), importer.Options{Replace: true})
	if err != nil {
		return "error: " + err.Error()
	}
	report, err := merge.Apply(t.Context(), f.Edits, fleettest.Tester, &musterv1.ImportInstancesRequest{
		Rows: file.Rows, Replace: file.Replace, Source: "s", Prune: true, SkipInvalid: true, Force: true,
	})
	fleettest.Must(t, err)
	var lines strings.Builder
	for _, r := range report.Results {
		fmt.Fprintf(&lines, "%s %s: %s\n", r.Action, r.Location, strings.Join(r.Notes, "; "))
	}
	return lines.String()
}

func TestAFileThatIsCutWithinALineChangesNoRecord(t *testing.T) {
	const node = "- kind: Node\n  metadata:\n    name: n#\n  status:\n    addresses:\n    - type: InternalIP\n      address: 192.0.2.14#\n"
	for format, parts := range map[string][3]string{
		"CSV":      {"name,ip,zone,rack\n", "n#,192.0.2.14#,fra-a,r12\n"},
		"IP last":  {"name;zone;ip\r\n", "n#;fra-a;192.0.2.14#\r\n"},
		"BMC last": {"name\tbmc\n", "n#\t192.0.2.14#\n"},
		"labels":   {"name,labels\n", "n#,b=12 a=34\n"},
		"quotes":   {"name,ip,zone\n", `"n#","192.0.2.14#","fra-a"` + "\n"},
		"Markdown": {"| name | ip |\n|--|--|\n", "| n# | 192.0.2.14# |\n"},
		"columns":  {"NAME  IP           ZONE\n", "n#    192.0.2.14#  fra-a\n"},
		"YAML":     {"", "- name: n#\n  addresses:\n  - address: 192.0.2.14#\n  zone: fra-a\n"},
		"Nodes":    {"apiVersion: v1\nitems:\n", node, "kind: List\n"},
	} {
		t.Run(format, func(t *testing.T) {
			f, whole := fleettest.Open(t), parts[0]
			for _, n := range []string{"1", "2", "3"} {
				whole += strings.ReplaceAll(parts[1], "#", n)
			}
			whole += parts[2]
			if got := importText(t, f, whole); strings.Count(got, "CREATED") != 3 {
				t.Fatal(got)
			}
			for size := len(parts[0]) + len(parts[1]); size < len(whole); size++ {
				// A cut between lines, or after a row's closing quote, leaves a file that anybody might have written.
				tail := whole[strings.LastIndexAny(whole[:size], "\r\n")+1 : size]
				if strings.Trim(tail, " |") == "" || strings.HasSuffix(tail, `a"`) {
					continue
				}
				if got := importText(t, f, whole[:size]); strings.Contains(got, "CREATED") || strings.Contains(got, "UPDATED") || strings.Contains(got, "RETIRED") {
					t.Fatalf("%q gave\n%s", whole[:size], got)
				}
			}
		})
	}
}

func TestWhatARowMayDoDependsOnItsRecord(t *testing.T) {
	const stored = "name,rack,ip\nzeus,'1.0,192.0.2.147\n"
	for _, c := range []struct{ promise, file, want string }{
		{"a short last row says that the file may be cut", "name,ip,rack\nzeus,192.0.2.14", "INVALID line 2: the file may be cut"},
		{"and creates nothing", stored + "n2,r", "INVALID line 3: the file may be cut"},
		{"a full one shortens nothing", "name,ip\nzeus,192.0.2.14", `INVALID line 2: addresses: "192.0.2.147" would become "192.0.2.14", and the file may be cut`},
		{"until it has a line end", "name,ip\nzeus,192.0.2.14\n", "UPDATED line 2"},
		{"but it makes other changes", "name,rack,ip\nzeus,r2,192.0.2.9", "UPDATED line 2"},
		{"and creates", stored + "n2,r2,192.0.2.2", "CREATED line 3"},
		{"it prunes nothing", "name\nn2", "INVALID line 2: zeus would be pruned, and the file may be cut"},

		{"a title is no machine", "name,ip\nWorkers,\nn1,192.0.2.1\n", `INVALID line 2: "Workers" looks like the title of a section`},
		{"even with a number", "name,ip\nRow2,\nn1,192.0.2.1\n", `INVALID line 2: "Row2" looks like the title`},
		{"or with a rack", "name,ip,rack\nStorage,,r1\nn1,192.0.2.1,r1\n", `INVALID line 2: "Storage" looks like the title`},
		{"a name like the others is a machine", "name,ip\nn20,\nn1,192.0.2.1\n", "CREATED line 2"},
		{"so is one with an apostrophe", "name,ip\n'hera,\nn1,192.0.2.1\n", "CREATED line 2"},
		{"or with a record", "name,ip\nzeus,\nn1,192.0.2.1\n", "UPDATED line 2"},

		{"added decimals", "name,rack\nzeus,12.0\n", "INVALID line 2: rack: 12.0 looks like a whole number"},
		{"but not if the record has them", "name,rack,ip\nzeus,1.0,192.0.2.147\n", "UNCHANGED line 2"},
		{"a date", "name,zone\nn1,01-Feb\n", "INVALID line 2: zone: 01-Feb looks like a date"},
		{"a date in numbers", "name,rack\nn1,2/1/2026\n", "INVALID line 2: rack: 2/1/2026 looks like a date"},
		{"a date in German", "name;rack\nn1;01. Okt\n", "INVALID line 2: rack: 01. Okt looks like a date"},
		{"a script's blank", "name,labels.team\nn1,nan\n", "INVALID line 2: labels.team: nan looks like a script's word"},
		{"a label may be a version", "name,labels.bios\nn1,2.0\n", "CREATED line 2"},

		{"a repeated object has its line", "- &a\n  name: n1\n- name: n2\n- *a\n", "INVALID record 3 at line 4: it repeats record 1 at line 1"},
		{"in JSON too", "[\n{\"name\": \"n1\"},\n\n{\"name\": \"n1\"}]", "INVALID record 2 at line 4: it repeats record 1 at line 2"},
		{"and in Kubernetes' files", strings.Repeat("---\nkind: Node\nmetadata: {name: n1}\n", 2), "INVALID Node n1 at line 5: it repeats Node n1 at line 2"},
	} {
		t.Run(c.promise, func(t *testing.T) {
			f := fleettest.Open(t)
			if got := importText(t, f, stored); !strings.HasPrefix(got, "CREATED") {
				t.Fatal(got)
			}
			if got := importText(t, f, c.file); !strings.Contains(got, c.want) {
				t.Errorf("got\n%swant %s", got, c.want)
			}
		})
	}
}

func TestARowThatTheGuardHoldsBackIsAdvisedForce(t *testing.T) {
	f := fleettest.Open(t)
	f.Seed(`{'name':'n1','cluster':'prod'}`)
	f.RunNodes("prod", f.All()...)
	report, err := merge.Apply(t.Context(), f.Edits, fleettest.Tester, &musterv1.ImportInstancesRequest{
		Instances: []*musterv1.Instance{{Name: "n1"}}, Replace: []string{"cluster"}, AlwaysReport: true,
	})
	if err != nil || !strings.Contains(report.Refusal, "1 row would harm a running machine, which needs --force") {
		t.Errorf("got %v (%v)", report, err)
	}
}
