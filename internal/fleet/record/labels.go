package record

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// fieldForLabel names the field to use for a label that muster derives itself.
var fieldForLabel = map[string]string{
	"topology.kubernetes.io/region":    "region",
	"topology.kubernetes.io/zone":      "zone",
	"node.kubernetes.io/instance-type": "instanceType",
	nodekeys.RackLabel:                 "rack",
}

var taintEffects = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}

func (c *Checker) labels(in map[string]string) map[string]string {
	if len(in) == 0 || !c.Within("labels", len(in), maxLabels) {
		return nil
	}
	out := make(map[string]string, len(in))
	for _, key := range slices.Sorted(maps.Keys(in)) {
		path := "labels[" + refusal.Quote(key) + "]"
		switch {
		case !c.key(path, key):
		case fieldForLabel[key] != "":
			c.Add(path, "is set by muster; use the field %s", fieldForLabel[key])
		case nodekeys.ControlPlaneRole(key):
			c.Add(path, "would attract control-plane pods; leave that role to the cluster's installer")
		case !nodekeys.RecordLabel(key):
			c.unreserved(path, key)
		}
		out[key] = c.Word(path, in[key])
	}
	return out
}

func (c *Checker) taints(in []*musterv1.Taint) (out []*musterv1.Taint) {
	if !c.Within("taints", len(in), maxTaints) {
		return nil
	}
	for i, t := range in {
		path := Item("taints", i)
		effect, known := spelling(t.GetEffect(), taintEffects)
		t = &musterv1.Taint{Key: strings.TrimSpace(t.GetKey()), Value: c.Word(path+".value", t.GetValue()), Effect: effect}
		if c.key(path+".key", t.Key) {
			c.unreserved(path+".key", t.Key)
		}
		if !known {
			c.Add(path+".effect", "%s is not a taint effect; %s", refusal.Quote(effect), refusal.Suggest(effect, taintEffects))
		}
		if j := slices.IndexFunc(out, func(u *musterv1.Taint) bool { return u.Key == t.Key && u.Effect == t.Effect }); j < 0 {
			out = append(out, t)
		} else if out[j].Value != t.Value {
			c.Add(path, "repeats an earlier taint's key and effect with another value; keep one")
		}
	}
	return out
}

func (c *Checker) key(path, key string) bool {
	valid := isLabelKey(key)
	if !valid {
		c.Add(path, "%s is not a valid key; use at most 63 letters, digits, '-', '_' and '.', after an optional lower-case domain, such as example.com/gpu",
			refusal.Quote(key))
	}
	return valid
}

func (c *Checker) unreserved(path, key string) {
	if domain := nodekeys.ReservedDomain(key); domain != "" {
		c.Add(path, "keys under %s are reserved; use a domain of your own", domain)
	}
}

const (
	maxVariables     = 64
	maxVariableBytes = 1 << 10
)

func (c *Checker) variables(in map[string]string) map[string]string {
	if len(in) == 0 || !c.Within("variables", len(in), maxVariables) {
		return nil
	}
	isUnprintable := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
	for _, name := range slices.Sorted(maps.Keys(in)) {
		switch value := in[name]; {
		case name == "" || !IsWord(name):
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
