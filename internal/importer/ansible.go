package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/text/bounded"
)

// isAnsible reports whether a tree's top level is groups of hosts.
func isAnsible(tree any) bool {
	for _, group := range members(tree) {
		if hasKey(group, "hosts") || hasKey(group, "children") || hasKey(group, "hostvars") {
			return true
		}
	}
	return false
}

func startsINISection(line string) bool {
	// The pattern alone would take seconds over a large file.
	return strings.HasPrefix(strings.TrimSpace(line), "[") && iniSection.MatchString(strings.TrimSpace(line))
}

func hasINISection(text string) bool {
	for line := range strings.Lines(text) {
		if startsINISection(line) {
			return true
		}
	}
	return false
}

// longestINISection returns how many lines it has, other than blank ones and comments.
func longestINISection(text string) (longest int) {
	lines := 0
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		switch {
		case startsINISection(line):
			lines = 0
		case line != "" && line[0] != '#' && line[0] != ';':
			lines++
			longest = max(longest, lines)
		}
	}
	return longest
}

// readAnsible reads what ansible-inventory --list prints. A host without variables is only in its groups.
func readAnsible(tree any) (*sheet, error) {
	groupsOf := map[string][]string{}
	for host := range members(at(tree, "_meta", "hostvars")) {
		groupsOf[host] = nil
	}
	memberships := 0 // groups within groups can have far more than the file has lines
	for _, top := range slices.Sorted(maps.Keys(members(tree))) {
		seen := map[string]bool{}
		for queue := []any{top}; len(queue) > 0; queue = queue[1:] {
			group := textAt(queue[0])
			if seen[group] {
				continue
			}
			children, hosts := items(at(tree, group, "children")), items(at(tree, group, "hosts"))
			memberships += len(children) + len(hosts)
			if memberships > bounded.MaxValues {
				return nil, bounded.ErrTooManyValues
			}
			seen[group], queue = true, append(queue, children...)
			for _, host := range hosts {
				groupsOf[ansibleText(host)] = append(groupsOf[ansibleText(host)], top)
			}
		}
	}

	if len(groupsOf) > maxMachines {
		return nil, errTooManyMachines
	}
	hosts := slices.Sorted(maps.Keys(groupsOf))
	var rows []map[string]string
	for _, host := range hosts {
		row := map[string]string{}
		for name, value := range members(at(tree, "_meta", "hostvars", host)) {
			if !secretHeading.MatchString(name) {
				row[name] = ansibleText(value)
			}
		}
		row["inventory_hostname"], row["group"] = host, strings.Join(groupsOf[host], ",")
		// Kubespray's ip is the cluster's address. The one for SSH may be a name, which says nothing of it.
		for _, candidate := range []string{row["ansible_host"], row["ansible_ssh_host"], host} {
			if _, err := netip.ParseAddr(candidate); err == nil {
				row["ip"] = cmp.Or(row["ip"], candidate)
			}
		}
		rows = append(rows, row)
	}
	s, err := sheetOf("an Ansible inventory", rows, func(i int) string { return "host " + hosts[i] }, map[string]string{"inventory_hostname": "name", "ip": "ip", "ip6": "ip"})
	if err != nil {
		return nil, err
	}
	s.retyped = true
	s.notes = append(s.notes, "  A host without ip has its ansible_host, or else its name, if that is an address.")
	return s, nil
}

func ansibleText(value any) string { return cmp.Or(textAt(value), textAt(value, "__ansible_unsafe")) }

// runAnsible has Ansible resolve a static inventory's ranges and group variables.
func (c *choices) runAnsible(ctx context.Context, plugin, text string) (*sheet, error) {
	const cure = "run: ansible-inventory -i FILE --list | muster import -"
	program, err := exec.LookPath("ansible-inventory")
	if err != nil {
		return nil, errors.New("it is an Ansible inventory, and ansible-inventory is not on PATH; where it is, " + cure)
	}
	path, err := filepath.Abs(c.path)
	if c.path == "" {
		var dir string
		if dir, err = os.MkdirTemp("", "muster-"); err == nil {
			defer os.RemoveAll(dir)
			path = filepath.Join(dir, "inventory")
			err = os.WriteFile(path, []byte(text), 0o600)
		}
	}
	if err != nil {
		return nil, err
	}

	cmd := exec.CommandContext(ctx, program, "--inventory", path, "--list")
	// With its other plugins, Ansible would run an executable file, or call a cloud.
	cmd.Env = append(os.Environ(), "ANSIBLE_INVENTORY_ENABLED="+plugin, "ANSIBLE_INVENTORY_UNPARSED_FAILED=true")
	output, err := cmd.Output()
	if err != nil { // its complaint may quote a password, so it is not repeated
		return nil, fmt.Errorf("it looks like an Ansible inventory, but ansible-inventory refuses it (%w); to see why, %s", err, cure)
	}
	documents, err := parseJSON(string(output))
	if isOverLimit(err) {
		return nil, err
	}
	if err != nil || len(documents) != 1 {
		return nil, errors.New("ansible-inventory printed no inventory; " + cure)
	}
	return readAnsible(documents[0])
}
