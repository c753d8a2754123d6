package edit

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A namePattern is a name with a place for a number, such as r12-n{seq:02}.
type namePattern struct {
	before, after string
	digits        int
}

var namePatternSyntax = regexp.MustCompile(`^([^{}]*)\{seq(?::0([1-9]))?\}([^{}]*)$`)

func isNamePattern(name string) bool { return strings.ContainsAny(name, "{}") }

// parseNamePattern returns nil for a plain name.
func parseNamePattern(name string) (*namePattern, error) {
	if !isNamePattern(name) {
		return nil, nil
	}
	parts := namePatternSyntax.FindStringSubmatch(record.FoldName(name))
	if parts == nil {
		return nil, refusal.OfField(refusal.Invalid, "name",
			"%s is not a valid pattern; use one {seq}, or {seq:02} for two digits, as in r12-n{seq:02}", refusal.Quote(name))
	}
	pattern := &namePattern{before: parts[1], after: parts[3]}
	pattern.digits, _ = strconv.Atoi(parts[2]) // it may be empty
	_, err := record.Normalize(&musterv1.Instance{Name: pattern.name(1)})
	return pattern, err
}

func (n *namePattern) name(seq int) string {
	return fmt.Sprintf("%s%0*d%s", n.before, n.digits, seq, n.after)
}

// gives reports whether some number makes this name of the pattern.
func (n *namePattern) gives(name string) bool {
	rest, hasStart := strings.CutPrefix(name, n.before)
	if !hasStart {
		return false
	}
	seq, err := strconv.Atoi(strings.TrimSuffix(rest, n.after))
	return err == nil && seq > 0 && n.name(seq) == name
}

// A numbering is how far one plan has come with its pattern.
type numbering struct {
	last int
	// nodes has the reported Nodes that have a name of the pattern, by that name.
	nodes map[string][]*musterv1.Node
}

// nextName returns the free name with the lowest number that the plan has not passed yet.
func (p *Plan) nextName(pattern *namePattern, machine *inventory.Record) string {
	if p.numbering.nodes == nil {
		p.numbering.nodes = p.nodesNamedBy(pattern)
	}
	for {
		p.numbering.last++
		if name := pattern.name(p.numbering.last); p.isNameFree(name, machine) {
			return name
		}
	}
}

// nodesNamedBy allows for a Node whose name has a domain that the pattern lacks, and the reverse.
func (p *Plan) nodesNamedBy(pattern *namePattern) map[string][]*musterv1.Node {
	_, domain, _ := strings.Cut(pattern.after, ".")
	found := map[string][]*musterv1.Node{}
	for n := range nodes.All(p.Snapshot) {
		short, _ := record.ShortName(n.Name)
		for _, name := range []string{n.Name, short, n.Name + "." + domain} {
			if pattern.gives(name) {
				found[name] = append(found[name], n)
			}
		}
	}
	return found
}

// isNameFree is stricter than the rules of uniqueness. It passes over every name by which the machine could be taken for
// another record, even a retired one, or by which its kubelet could take over another machine's Node.
func (p *Plan) isNameFree(name string, machine *inventory.Record) bool {
	others := inventory.All.Where(func(r *inventory.Record) bool { return r != machine })
	for _, kind := range []record.Kind{record.ByName, record.ByAlias, record.ByShortName, record.ByID} {
		if p.Records.First(kind.Of(name), others) != nil {
			return false
		}
	}
	isOfAnotherMachine := func(n *musterv1.Node) bool { return !slices.Contains(p.Nodes.NodesOf(machine.Instance), n) }
	return !slices.ContainsFunc(p.numbering.nodes[name], isOfAnotherMachine)
}
