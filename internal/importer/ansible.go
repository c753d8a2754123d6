package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/text/bounded"
)

var (
	iniSection = regexp.MustCompile(`^\s*\[[\w.:-]+\]\s*([#;].*)?$`)
	iniHost    = regexp.MustCompile(`(?m)^\S+[ \t]+.*\bansible_\w+=`)
)

func looksLikeINI(in *input) bool {
	for line := range strings.Lines(in.text) {
		if startsINISection(line) {
			return true
		}
	}
	return iniHost.MatchString(in.start())
}

func (r *reader) isAnsible(in *input) bool {
	if in.documents != nil {
		return len(in.documents) == 1 && hasAnsibleGroups(in.documents[0])
	}
	if !looksLikeINI(in) {
		return false
	}
	// It is a table only if it has two known columns, because a group such as [node] looks like one.
	s, err := r.readDelimited(in)
	return err != nil || len(s.fieldOf) < 2
}

// hasAnsibleGroups reports whether a tree's top level is groups of hosts, and nothing else.
func hasAnsibleGroups(tree any) bool {
	found := false
	for _, group := range members(tree) {
		if textAt(group) != "" || isListOfMappings(at(group, "hosts")) { // apiVersion, say, or another program's hosts
			return false
		}
		found = found || hasKey(group, "hosts") || hasKey(group, "children") || hasKey(group, "hostvars")
	}
	return found
}

// readAnyAnsible reads the output of ansible-inventory, or hands it a static inventory.
func (r *reader) readAnyAnsible(in *input) (*sheet, error) {
	isTree, err := r.parseIfTree(in)
	switch {
	case err != nil:
		return nil, err
	case isTree && someHave(in.documents, "_meta"):
		return readAnsible(in.documents[0])
	case isTree:
		return r.runAnsible("yaml", in)
	case longestINISection(in.text) > maxMachines:
		return nil, errTooManyMachines
	default:
		return r.runAnsible("ini", in)
	}
}

func startsINISection(line string) bool {
	// The pattern alone would take seconds over a large file.
	return strings.HasPrefix(strings.TrimSpace(line), "[") && iniSection.MatchString(strings.TrimSpace(line))
}

// longestINISection returns the number of lines in the longest section, without blank lines and comments.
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

// ansibleGroups returns every host with the groups that it is in, directly or through their children.
// A host without variables is listed only in its groups.
func ansibleGroups(tree any) (map[string][]string, error) {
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
			seen[group] = true
			queue = append(queue, children...)
			for _, host := range hosts {
				groupsOf[ansibleText(host)] = append(groupsOf[ansibleText(host)], top)
			}
		}
	}
	if len(groupsOf) > maxMachines {
		return nil, errTooManyMachines
	}
	return groupsOf, nil
}

// readAnsible reads what ansible-inventory --list prints.
func readAnsible(tree any) (*sheet, error) {
	groupsOf, err := ansibleGroups(tree)
	if err != nil {
		return nil, err
	}
	var rows []SourceRow
	for _, host := range slices.Sorted(maps.Keys(groupsOf)) {
		row := map[string]string{}
		for name, value := range members(at(tree, "_meta", "hostvars", host)) {
			if !secretHeading.MatchString(name) {
				row[name] = ansibleText(value)
			}
		}
		row["inventory_hostname"], row["group"] = host, strings.Join(groupsOf[host], ",")
		// Kubespray's ip is the address within the cluster. Without it, take the one for SSH, unless that is a name.
		for _, candidate := range []string{row["ansible_host"], row["ansible_ssh_host"], host} {
			if _, err := netip.ParseAddr(candidate); err == nil {
				row["ip"] = cmp.Or(row["ip"], candidate)
			}
		}
		rows = append(rows, SourceRow{"host " + host, row})
	}
	s, err := sheetOf("an Ansible inventory", rows,
		map[string]string{"inventory_hostname": "name", "ip": "ip", "ip6": "ip"})
	if err != nil {
		return nil, err
	}
	s.fromAnsible, s.scattered = true, true
	s.notes = append(s.notes, "  A host without ip has its ansible_host, or else its name, if that is an address.")
	return s, nil
}

func ansibleText(value any) string { return cmp.Or(textAt(value), textAt(value, "__ansible_unsafe")) }

// runAnsible has Ansible resolve a static inventory's ranges and group variables.
func (r *reader) runAnsible(plugin string, in *input) (*sheet, error) {
	const advice = "run: ansible-inventory -i FILE --list | muster import -"
	program, err := exec.LookPath("ansible-inventory")
	if err != nil {
		return nil, errors.New("it is an Ansible inventory, and ansible-inventory is not on PATH; where it is, " + advice)
	}
	path, err := filepath.Abs(r.Path)
	if err != nil {
		return nil, err
	}
	args := []string{"--list"}
	if r.Path != "" { // its group_vars and host_vars are there
		args = append(args, "--playbook-dir", filepath.Dir(path))
	}
	if r.Path == "" || in.text != string(in.data) { // Ansible knows no BOM, nor any encoding but UTF-8
		dir, err := os.MkdirTemp("", "muster-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		path = filepath.Join(dir, "inventory")
		if err := os.WriteFile(path, []byte(in.text), 0o600); err != nil {
			return nil, err
		}
	}

	cmd := exec.CommandContext(in.ctx, program, append(args, "--inventory", path)...)
	// With its other plugins, Ansible would run an executable file, or call a cloud.
	cmd.Env = append(os.Environ(), "ANSIBLE_INVENTORY_ENABLED="+plugin, "ANSIBLE_INVENTORY_UNPARSED_FAILED=true")
	cmd.Env = append(cmd.Env, "LC_ALL=", "PYTHONCOERCECLOCALE=1") // it refuses the C locale, which Python then replaces
	output, err := cmd.Output()
	if err != nil { // Ansible's own message is left out, because it may quote a password
		return nil, fmt.Errorf("it looks like an Ansible inventory, but ansible-inventory refuses it (%w); to see why, %s",
			err, advice)
	}
	documents, err := parseJSON(string(output), lineIndex{})
	if isOverLimit(err) {
		return nil, err
	}
	if err != nil || len(documents) != 1 {
		return nil, errors.New("ansible-inventory printed no inventory; " + advice)
	}
	return readAnsible(documents[0])
}
