package importer

import (
	"strings"
	"testing"
)

// racksOf marks each rack that is in doubt.
func racksOf(file *File) string {
	var racks []string
	for _, row := range file.Rows {
		racks = append(racks, row.Instance.Rack+strings.Repeat("?", len(row.Doubts)))
	}
	return strings.Join(racks, ",")
}

func TestRacksOfOneNameStayApart(t *testing.T) {
	const halls = "Name,Site,Location,Rack\na,fra,H1,R1\nb,fra,H2,R1\nc,fra,H1,R2\nd,ams,H1,R2\n"
	bySite := []string{"zone=Site"}
	for _, c := range []struct {
		promise, data string
		options       Options
		want          string
	}{
		{"in two halls", halls, Options{Map: bySite}, "R1?,R1?,R2,R2"},
		{"and in two sites that are no zones", halls, Options{}, "R1?,R1?,R2?,R2?"},
		{"the advice works", halls, Options{Map: []string{"rack={Site}-{Location}-{Rack}"}}, "fra-H1-R1,fra-H2-R1,fra-H1-R2,ams-H1-R2"},
		{"whatever --where takes", halls, Options{Map: bySite, Where: []string{"name=a"}}, "R1?,R1?,R2,R2"},
		{"a template is taken as it is", halls, Options{Map: []string{"rack={Rack}"}}, "R1,R1,R2,R2"},
		{"a blank is no other room", "Name,Room,Rack\na,A,R1\nb,,R1\nc,a,R1\n", Options{}, "R1,R1,R1"},
		{"nor is a place within the rack", "Name,Location,Rack\na,U1,R1\nb,U2,R1\n", Options{}, "R1,R1"},
		{"in NetBox's JSON", `[{"name":"a","device_type":{},"location":{"name":"H1"},"rack":{"name":"R1"}},
			{"name":"b","device_type":{},"location":null,"rack":{"name":"R1"}}]`, Options{}, "R1?,R1?"},
	} {
		file, err := Read(t.Context(), []byte(c.data), c.options)
		if err != nil {
			t.Fatalf("%s: %v", c.promise, err)
		}
		if got := racksOf(file); got != c.want {
			t.Errorf("%s: got %s, want %s", c.promise, got, c.want)
		}
	}
}

func TestAWarningIsAboutTheRowsThatWereAskedFor(t *testing.T) {
	const data = "Name,Status,Site,Role,Type\nn1,Active,fra,Server,R650\n,Active,fra,Panel,P\n,Active,fra,Panel,P\n"
	for where, want := range map[string]int{"Role=Server": 0, "Site=fra": 1} {
		file, err := Read(t.Context(), []byte(data), Options{Where: []string{where}})
		if err != nil {
			t.Fatal(err)
		}
		if report := strings.Join(file.Report, "\n"); strings.Count(report, "warning") != want {
			t.Errorf("with --where %s, want %d warnings in:\n%s", where, want, report)
		}
	}
}
