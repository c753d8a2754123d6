package importer

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/words"
)

// A file can often be read in two ways. The functions here say which way it was read, and name the flag that decides.
// A field that --map names is in no doubt.

func (s *sheet) warn(format string, args ...any) {
	s.notes = append(s.notes, "warning: "+fmt.Sprintf(format, args...))
}

// flagText quotes a flag's value for a shell, if it needs that.
func flagText(flag, value string) string {
	if strings.Trim(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789=._/-") != "" {
		value = "'" + strings.ReplaceAll(fmt.Sprintf("%.100s", value), "'", `'\''`) + "'"
	}
	return flag + " " + value
}

func (r *reader) isMapped(column string) bool {
	return slices.ContainsFunc(r.mapped, func(m assignment) bool { return m.field.Column == column })
}

// columnOf returns the first column that is read into a field, or -1.
func (s *sheet) columnOf(field string) int {
	for _, i := range slices.Sorted(maps.Keys(s.fieldOf)) {
		if s.fieldOf[i].Column == field {
			return i
		}
	}
	return -1
}

// noteDoubts is called once the entries have their records.
func (r *reader) noteDoubts(s *sheet) {
	if !s.tabular || s.isMusterExport() {
		return
	}
	taken := slices.DeleteFunc(slices.Clone(s.entries), func(e entry) bool { return e.Filtered || len(e.Problems) > 0 })
	if !r.isMapped("ip") && len(r.only) == 0 {
		s.doubtMissingAddresses(taken)
	}
	if !s.typedByPeople {
		return
	}
	if name := s.columnOf("name"); name >= 0 {
		if !r.isMapped("name") {
			s.doubtNameColumn(taken, name)
		}
		s.doubtSectionRows(taken, name)
	}
	for _, field := range []string{"region", "zone", "rack", "instanceType", "serial"} {
		if column := s.columnOf(field); column >= 0 && !r.isMapped(field) {
			s.doubtAlteredValues(taken, column)
		}
	}
	r.doubtCluster(s, taken)
}

func isIP(cell string) bool {
	host, _, _ := strings.Cut(strings.TrimSpace(cell), "/")
	_, err := netip.ParseAddr(host)
	return err == nil
}

// startsWithIP also takes a list.
func startsWithIP(cell string) bool {
	end := strings.IndexAny(cell, ",;| \n")
	return isIP(cell) || end > 0 && isIP(cell[:end])
}

func (s *sheet) doubtMissingAddresses(taken []entry) {
	if slices.ContainsFunc(taken, func(e entry) bool { return len(e.Instance.Addresses) > 0 }) {
		return
	}
	withIPs := map[int]bool{}
	for _, e := range taken {
		for i, cell := range e.cells {
			if !withIPs[i] && s.fieldOf[i] == nil && i < len(s.columns) && startsWithIP(cell) {
				withIPs[i] = true
			}
		}
	}
	var headings []string
	for _, i := range slices.Sorted(maps.Keys(withIPs)) {
		headings = append(headings, refusal.Quote(s.columns[i]))
	}
	if len(headings) > 0 {
		first := s.columns[slices.Min(slices.Collect(maps.Keys(withIPs)))]
		s.warn("no machine gets an address, though there are IPs in %s; to read that column, add %s", words.FirstN(headings), flagText("--map", "ip="+first))
	}
}

// doubtNameColumn notices another column that could be the name, and that says something else.
func (s *sheet) doubtNameColumn(taken []entry, name int) {
	short := func(cell string) string {
		label, _, _ := strings.Cut(strings.ToLower(cleanCell(cell)), ".")
		return label
	}
	for other, heading := range s.columns {
		if f, _ := fieldNamed(heading); f == nil || f.Column != "name" || s.fieldOf[other] != nil {
			continue
		}
		if isHostHeading(heading) && s.hasHypervisorsColumns() || isVMHeading(heading) && !s.holdsNames(other) {
			continue
		}
		i := slices.IndexFunc(taken, func(e entry) bool { return short(e.cell(other)) != "" && short(e.cell(other)) != short(e.cell(name)) })
		if i >= 0 {
			s.warn("the names are from the column %s, but %s differs at %s: %s and not %s; to choose, add %s or %s",
				refusal.Quote(s.columns[name]), refusal.Quote(heading), taken[i].Location,
				refusal.Quote(taken[i].cell(other)), refusal.Quote(taken[i].cell(name)),
				flagText("--map", "name="+s.columns[name]), flagText("--map", "name="+heading))
			return
		}
	}
}

// doubtSectionRows notices a row that has little but a name, among rows that have more. It may be a title, such as "Workers".
func (s *sheet) doubtSectionRows(taken []entry, name int) {
	isIdentified := func(e entry) bool { return len(e.Instance.Addresses) > 0 || proto.Size(e.Instance.Hardware) > 0 }
	someAreIdentified := slices.ContainsFunc(taken, isIdentified)
	var bare []entry
	for _, e := range taken {
		before, after := e.cells[:min(name, len(e.cells))], e.cells[min(name+1, len(e.cells)):]
		// A title that is merged across a workbook's columns gives each of them its text.
		isFilled := func(cell string) bool { return cleanCell(cell) != "" && cell != e.cell(name) }
		if someAreIdentified && !isIdentified(e) || !slices.ContainsFunc(before, isFilled) && !slices.ContainsFunc(after, isFilled) {
			bare = append(bare, e)
		}
	}
	if len(bare) == 0 || len(bare) == len(taken) {
		return
	}
	var rows []string
	for _, e := range bare {
		rows = append(rows, fmt.Sprintf("%s (%s)", refusal.Quote(e.cell(name)), e.Location))
	}
	s.warn("no address, serial or MAC is given for %s; if that is the title of a section and no machine, leave it out with %s",
		words.FirstN(rows), flagText("--where", s.columns[name]+"!="+cleanCell(bare[0].cell(name))))
}

// alteredValue matches what a spreadsheet or a script makes of 12, of a blank, and of 1-2, which it takes for a date.
var alteredValue = regexp.MustCompile(`^(\d+[.,]0+|nan|NaN|None|\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)|\d{4}-\d\d-\d\d 00:00:00)$`)

func (s *sheet) doubtAlteredValues(taken []entry, column int) {
	i := slices.IndexFunc(taken, func(e entry) bool { return alteredValue.MatchString(cleanCell(e.cell(column))) })
	if i >= 0 {
		field, heading := s.fieldOf[column].Column, s.columns[column]
		s.warn("the column %s has %s at %s, which a program may have put in place of the real value, and which is stored as it is; "+
			"correct the file, confirm it with %s, or leave the column out with --map %s=",
			refusal.Quote(heading), cleanCell(taken[i].cell(column)), taken[i].Location, flagText("--map", field+"="+heading), field)
	}
}

// doubtCluster notices a column of clusters that is left out, or that keeps --set cluster from applying.
func (r *reader) doubtCluster(s *sheet, taken []entry) {
	if heading := s.hypervisorsCluster; heading != "" && !r.isMapped("cluster") {
		s.warn("the column %s is taken for the hypervisor's cluster, and left out; if it is that of Kubernetes, add %s",
			refusal.Quote(heading), flagText("--map", "cluster="+heading))
	}
	column := s.columnOf("cluster")
	for _, d := range r.defaults {
		if d.field.Column != "cluster" || column < 0 || r.isMapped("cluster") {
			continue
		}
		if i := slices.IndexFunc(taken, func(e entry) bool { return !strings.EqualFold(e.Instance.Cluster, d.text) }); i >= 0 {
			s.warn("--set fills only blanks, so %s has the cluster %s from the column %s; to ignore that column, add --map cluster=",
				taken[i].Location, refusal.Quote(taken[i].Instance.Cluster), refusal.Quote(s.columns[column]))
		}
	}
}

// describeNoMatch lists what the columns of --where do have, since the value is probably mistyped.
func (s *sheet) describeNoMatch(filter rowFilter) string {
	var parts []string
	for _, column := range slices.Sorted(maps.Keys(filter)) {
		values := map[string]bool{}
		for _, e := range s.entries {
			values[refusal.Quote(cleanCell(e.cell(column)))] = true
		}
		if !secretHeading.MatchString(s.columns[column]) {
			parts = append(parts, fmt.Sprintf("; the column %s has %s", refusal.Quote(s.columns[column]), words.FirstN(slices.Sorted(maps.Keys(values)))))
		}
	}
	return "--where takes no row" + strings.Join(parts, "")
}
