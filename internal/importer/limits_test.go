package importer

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// allocated returns how many bytes a function allocates in all, which is more than it holds at any time.
func allocated(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func repeat(times int, piece func(int) string) string {
	var text strings.Builder
	for i := range times {
		text.WriteString(piece(i))
	}
	return text.String()
}

func TestAFileBeyondALimitIsRefusedCheaply(t *testing.T) {
	t.Setenv("PATH", "")
	const machines = "limit of 200,000 machines"
	ownVariable := func(i int) string { return fmt.Sprintf(`"h%d":{"v%[1]d":"x"},`, i) }
	for _, c := range []struct{ file, data, want string }{
		{"rows", "name\n" + strings.Repeat("n\n", 3_000_000), machines},
		{"one row too many", "name\n" + strings.Repeat("n\n", 200_001), machines},
		{"a JSON list", "[" + strings.Repeat("{},", 3_000_000) + "{}]", machines},
		{"JSON Lines", strings.Repeat("{}\n", 3_000_000), machines},
		{"JSON pages", strings.Repeat(`{"instances":[`+strings.Repeat("{},", 999)+"{}]}", 3000), machines},
		{"a YAML list", "instances:\n" + strings.Repeat("- name: n\n", 1_000_000), machines},
		{"Ansible's INI", "[all]\n" + strings.Repeat("n\n", 200_001), machines},
		{"blank rows", "name,ip\nn1,\n" + strings.Repeat(",\n", 5_000_000), "limit of 4,000,000 lines"},
		{"blank rows of a workbook", workbook(t, sheetData(textRow("name"), strings.Repeat("<row/>", 1<<20))),
			"limit of 1,048,576 rows"},
		{"columns", "name" + strings.Repeat(",c", 20_000) + "\nn1\n", "limit of 16,384 columns"},
		{"columns in a late row", "name,ip\n" + strings.Repeat("n,\n", 60) + strings.Repeat(",", 20_000_000),
			"line 62: it is over the limit of 16,384 columns"},
		{"hosts that each have their own variable", `{"_meta":{"hostvars":{` + repeat(5100, ownVariable) + `"h":{}}}}`,
			"limit of 25,000,000 cells"},
		{"values in YAML", strings.Repeat("- ["+strings.Repeat("a,", 1000)+"]\n", 12_000), "limit of 12,000,000 values"},
		{"aliases of a long text", "- &a {name: " + strings.Repeat("n", 1<<20) + "}\n" + strings.Repeat("- *a\n", 300),
			"limit of 256 MiB"},
	} {
		var err error
		used := allocated(func() { _, err = Read(t.Context(), []byte(c.data), Options{}) })
		if err == nil || !strings.Contains(err.Error(), c.want) || used > 500<<20 {
			t.Errorf("%s: %.200v, after %d MiB; want the %s", c.file, err, used>>20, c.want)
		}
	}
}

func TestAFileAtTheLimitsIsRead(t *testing.T) {
	padding := strings.Repeat(",", 16_383) + "\n"
	for _, c := range []struct {
		file, data string
		rows       int
	}{
		{"with a title and repeated headers", "Site: Frankfurt\n" + strings.Repeat("name,ip\n"+strings.Repeat("n,\n", 50), 4000), 200_000},
		{"as long as a spreadsheet", "name,ip\nn1,\n" + strings.Repeat(",\n", 1<<20), 1},
		{"as wide as a spreadsheet", "name" + padding + strings.Repeat("n"+padding, 2000), 2000},
	} {
		file, err := Read(t.Context(), []byte(c.data), Options{})
		if err != nil || len(file.Rows) != c.rows || len(file.Rows[0].Problems) > 0 {
			t.Errorf("a table %s is not read whole: %v", c.file, err)
		}
	}
}
