package importer

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/words"
)

// A file can often be read in two ways. The functions here say which way it was read, and name the flag that decides.
// A field that --map names gets no warning.

func (s *sheet) warn(format string, args ...any) {
	s.notes = append(s.notes, "warning: "+fmt.Sprintf(format, args...))
}

// mapFlag returns --map with a value, which it quotes for a shell if that is needed.
func mapFlag(value string) string {
	if strings.Trim(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789=._/-") != "" {
		value = "'" + strings.ReplaceAll(fmt.Sprintf("%.100s", value), "'", `'\''`) + "'"
	}
	return "--map " + value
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

// addDoubtsAndWarnings is called once the entries have their records.
func (r *reader) addDoubtsAndWarnings(s *sheet) {
	taken := slices.DeleteFunc(slices.Clone(s.entries), func(e entry) bool { return e.Filtered || len(e.Problems) > 0 })
	for _, column := range slices.Sorted(maps.Keys(s.fieldOf)) {
		if s.typedByPeople && r.writes(s.fieldOf[column]) {
			s.doubtAlteredValues(taken, column)
		}
	}
	if !s.tabular || s.isMusterExport() {
		return
	}
	if !r.isMapped("ip") && len(r.only) == 0 {
		s.warnOfMissingAddresses(taken)
	}
	if !s.typedByPeople {
		return
	}
	name := s.columnOf("name")
	if name >= 0 && !r.isMapped("name") {
		s.warnOfOtherNameColumn(taken, name)
	}
	if name >= 0 && !s.isNetBoxExport() {
		s.doubtTitles(taken, name)
	}
	r.warnOfClusterColumn(s, taken)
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

func (s *sheet) warnOfMissingAddresses(taken []entry) {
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
	columns := slices.Sorted(maps.Keys(withIPs))
	for _, i := range columns {
		headings = append(headings, refusal.Quote(s.columns[i]))
	}
	if len(headings) > 0 {
		s.warn("no machine gets an address, though there are IPs in %s; to read that column, add %s",
			words.FirstN(headings), mapFlag("ip="+s.columns[columns[0]]))
	}
}

// warnOfOtherNameColumn notices another column that could be the name, and that says something else.
func (s *sheet) warnOfOtherNameColumn(taken []entry, name int) {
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
		i := slices.IndexFunc(taken, func(e entry) bool {
			return short(e.cell(other)) != "" && short(e.cell(other)) != short(e.cell(name))
		})
		if i >= 0 {
			s.warn("the names are from the column %s, but %s differs at %s: %s and not %s; to choose, add %s or %s",
				refusal.Quote(s.columns[name]), refusal.Quote(heading), taken[i].Location,
				refusal.Quote(taken[i].cell(other)), refusal.Quote(taken[i].cell(name)),
				mapFlag("name="+s.columns[name]), mapFlag("name="+heading))
			return
		}
	}
}

// warnOfClusterColumn notices a column of clusters that is left out, or that keeps --set cluster from applying.
func (r *reader) warnOfClusterColumn(s *sheet, taken []entry) {
	if heading := s.hypervisorsCluster; heading != "" && !r.isMapped("cluster") {
		s.warn("the column %s is taken for the hypervisor's cluster, and left out; if it is that of Kubernetes, add %s",
			refusal.Quote(heading), mapFlag("cluster="+heading))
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
