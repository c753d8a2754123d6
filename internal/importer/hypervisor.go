package importer

import (
	"slices"
	"strings"
)

// In a list of virtual machines, "Host" and "Cluster" are the hypervisor's. In people's own sheets they are ours.

func isVMHeading(heading string) bool {
	return slices.Contains([]string{"vm", "vmname", "virtualmachine", "guest", "instancename"}, foldHeading(heading))
}

func isHostHeading(heading string) bool {
	return slices.Contains([]string{"host", "node"}, foldHeading(heading))
}

// holdsNames tells a column of names from one of numbers, or one that says whether a machine is virtual.
func (s *sheet) holdsNames(column int) bool {
	marks := []string{"", "x", "y", "n", "yes", "no", "true", "false"}
	isName := func(e entry) bool {
		cell := strings.ToLower(cleanCell(e.cell(column)))
		return !isNumber(cell) && !slices.Contains(marks, cell)
	}
	return slices.ContainsFunc(s.entries, isName)
}

func (s *sheet) hasNamesOfVMs() bool {
	for i, heading := range s.columns {
		if isVMHeading(heading) && s.holdsNames(i) {
			return true
		}
	}
	return false
}

// hasHypervisorsColumns reports whether a table has columns such as vCenter, RVTools and Proxmox export.
// People's own sheets often have one column about the hypervisor, so most of those count only in pairs.
func (s *sheet) hasHypervisorsColumns() bool {
	hints := 0
	for _, heading := range []string{"vmid", "datastore", "vcenter", "esxhost", "esxihost", "hypervisor", "vmhost", "powerstate"} {
		if s.hasColumn(heading) {
			hints++
		}
	}
	return hints >= 2 || s.hasColumn("provisionedspace", "guestos")
}
