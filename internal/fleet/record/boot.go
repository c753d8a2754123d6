package record

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has the fields that only boot data uses.

const (
	maxVariables     = 64
	maxVariableBytes = 1 << 10
)

var bondModes = []string{"active-backup", "802.3ad", "balance-rr", "balance-xor", "balance-tlb", "balance-alb", "broadcast"}

func (c *Checker) variables(in map[string]string) map[string]string {
	if len(in) == 0 || !c.Within("variables", len(in), maxVariables) {
		return nil
	}
	isUnprintable := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
	for _, name := range slices.Sorted(maps.Keys(in)) {
		switch value := in[name]; {
		case name == "" || len(content.IsLabelValue(name)) > 0:
			c.Add("variables", "%s is not a valid name; use at most 63 letters, digits, '-', '_' and '.', "+
				"with a letter or digit at each end", refusal.Quote(name))
		case len(value) > maxVariableBytes:
			c.Add("variables."+name, "%d bytes are over the limit of %d; shorten it", len(value), maxVariableBytes)
		case strings.ContainsFunc(value, isUnprintable):
			c.Add("variables."+name, "has unprintable characters; remove them")
		}
	}
	return maps.Clone(in)
}

func (c *Checker) network(in *musterv1.Network) *musterv1.Network {
	out := &musterv1.Network{Uplinks: c.macs("network.uplinks", in.GetUplinks())}
	if given := strings.TrimSpace(in.GetBondMode()); given != "" {
		var known bool
		if out.BondMode, known = spelling(given, bondModes); !known {
			c.Add("network.bondMode", "%s is not a bond's mode; use one of %s", refusal.Quote(given), strings.Join(bondModes, ", "))
		}
	}
	if len(out.Uplinks) == 0 && out.BondMode == "" {
		return nil
	}
	return out
}
