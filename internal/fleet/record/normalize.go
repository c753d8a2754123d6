// Package record holds the rules for one record on its own: which values are valid, how
// each is spelled when it is stored, and which of them identify the machine.
//
// Its functions are pure. Rules that compare records are in the package inventory.
package record

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The states of a record.
const (
	Pending = musterv1.Instance_PENDING
	Active  = musterv1.Instance_ACTIVE
	Retired = musterv1.Instance_RETIRED
)

// The limits on one record.
const (
	maxAliases   = 16
	MaxAddresses = 64
	maxMACs      = 64
	maxLabels    = 256
	maxTaints    = 64
	maxText      = 512
	maxNotes     = 4 << 10
	maxRackUnit  = 999
	// MaxParts is more than a record's fields and keys together.
	MaxParts = 1000
)

// A Checker normalises the fields of a record, and collects what is wrong with them.
type Checker struct {
	refusal.Fields
	// isPartial leaves out the checks that need the whole record.
	isPartial bool
}

// NormalizePartial is Normalize for the fields that a write gives to an existing record.
func NormalizePartial(in *musterv1.Instance) (*musterv1.Instance, error) {
	c := Checker{isPartial: true}
	out := c.Instance(in)
	return out, c.Err(refusal.Invalid)
}

// Normalize returns the input fields of a record in their stored form. It does
// not compare them with other records, and it fills in no id or providerId.
func Normalize(in *musterv1.Instance) (*musterv1.Instance, error) {
	var c Checker
	out := c.Instance(in)
	return out, c.Err(refusal.Invalid)
}

// NormalizeOver is Normalize for a new version of a record. The result has old's id and output fields.
func NormalizeOver(old, in *musterv1.Instance) (*musterv1.Instance, error) {
	if id := strings.TrimSpace(in.Id); id != "" && !strings.EqualFold(id, old.Id) {
		return nil, refusal.OfField(refusal.Invalid, "id", "%s has the id %s, which never changes; leave id out", old.Name, old.Id)
	}
	in.Id = old.Id
	next, err := Normalize(in)
	if err != nil {
		return nil, err
	}
	next.ProviderId = cmp.Or(next.ProviderId, nodekeys.ProviderID(next.Id))
	next.State, next.Power, next.Etag = old.State, old.Power, old.Etag
	next.CreateTime, next.UpdateTime, next.RetireTime = old.CreateTime, old.UpdateTime, old.RetireTime
	SetFacts(next, old.Hardware.GetFacts())
	if next.Maintenance != nil {
		next.Maintenance.StartTime, next.Maintenance.Actor = old.Maintenance.GetStartTime(), old.Maintenance.GetActor()
	}
	return next, nil
}

// Instance normalises every input field of a record.
func (c *Checker) Instance(in *musterv1.Instance) *musterv1.Instance {
	out := &musterv1.Instance{
		Id:           c.Word("id", in.GetId()),
		Name:         c.name(in.GetName()),
		Cluster:      Fold(c.Word("cluster", in.GetCluster())),
		Region:       c.Word("region", in.GetRegion()),
		Zone:         c.Word("zone", in.GetZone()),
		Rack:         c.Word("rack", in.GetRack()),
		InstanceType: c.Word("instanceType", in.GetInstanceType()),
		Addresses:    c.addresses(in.GetAddresses()),
		Hardware:     c.hardware(in.GetHardware()),
		Labels:       c.labels(in.GetLabels()),
		Taints:       c.taints(in.GetTaints()),
		ProviderId:   c.text("providerId", in.GetProviderId()),
		Bmc:          c.bmc(in.GetBmc()),
		BootProfile:  c.Word("bootProfile", in.GetBootProfile()),
		Source:       c.Word("source", in.GetSource()),
		Notes:        c.notes(in.GetNotes()),
		RackUnit:     in.GetRackUnit(),
		ExternalId:   c.text("externalId", in.GetExternalId()),
		Pool:         c.Word("pool", in.GetPool()),
		Variables:    c.variables(in.GetVariables()),
		Network:      c.network(in.GetNetwork()),
	}
	if out.RackUnit < 0 || out.RackUnit > maxRackUnit {
		c.Add("rackUnit", "%d is not valid; use 1 to %d, or 0 for none", out.RackUnit, maxRackUnit)
	}
	if in.GetMaintenance() != nil {
		out.Maintenance = &musterv1.Maintenance{Reason: c.text("maintenance.reason", in.Maintenance.Reason)}
		if d := in.Maintenance.Drain; d != nil {
			out.Maintenance.Drain = &musterv1.Drain{DeleteUnmanagedPods: d.DeleteUnmanagedPods, DeleteEmptydirData: d.DeleteEmptydirData}
		}
	}
	out.Aliases = c.aliases(in.GetAliases(), out.Name)
	if strings.Contains(out.ProviderId, " ") {
		c.Add("providerId", "%s has a space; copy the Node's spec.providerID exactly", refusal.Quote(out.ProviderId))
	}
	if id, ours := nodekeys.ParseProviderID(out.ProviderId); ours && !c.isPartial {
		if out.Id == "" && id != "" && IsWord(id) {
			out.Id = id // the way to register a machine again for a Node that muster once served
		} else if out.Id == "" || !strings.EqualFold(id, out.Id) {
			c.Add("providerId", "%s belongs to another record; it must be %s followed by this record's id",
				refusal.Quote(out.ProviderId), nodekeys.ProviderScheme)
		}
	}
	return out
}

// Item returns the path of one entry of a list, such as addresses[0].
func Item(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// Within checks the length of a list, and reports whether it is within its limit.
func (c *Checker) Within(path string, count, limit int) bool {
	if count > limit {
		c.Add(path, "%d entries are over the limit of %d; remove some", count, limit)
	}
	return count <= limit
}

// Word checks a value that must be valid as a Kubernetes label.
func (c *Checker) Word(path, value string) string {
	value = strings.TrimSpace(value)
	if !IsWord(value) {
		c.Add(path, "%s is not valid; use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end%s",
			refusal.Quote(value), suchAs(slug(cmp.Or(PlainWord(value), value), notInWord), IsWord))
	}
	return value
}

func (c *Checker) dnsName(path, value string) string {
	name := FoldName(value)
	if !isDNSName(name) {
		c.Add(path, "%s is not a DNS name; use at most 253 letters, digits, '-' and '.', with a letter or digit at each end of each part%s",
			refusal.Quote(value), suchAs(slug(name, notInName), isDNSName))
	}
	return name
}

func (c *Checker) name(value string) string {
	if strings.TrimSpace(value) == "" {
		if !c.isPartial {
			c.Add("name", "is required; give the machine's host name")
		}
		return ""
	}
	return c.dnsName("name", value)
}

func (c *Checker) aliases(in []string, name string) (out []string) {
	if !c.Within("aliases", len(in), maxAliases) {
		return nil
	}
	for i, alias := range in {
		alias = c.dnsName(Item("aliases", i), alias)
		if alias != name && !slices.Contains(out, alias) {
			out = append(out, alias)
		}
	}
	return out
}

// text checks a value whose format another system decides, such as a serial number.
func (c *Checker) text(path, value string) string {
	value = strings.TrimSpace(value)
	if len(value) > maxText {
		c.Add(path, "%d bytes are over the limit of %d; shorten it", len(value), maxText)
	} else if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		c.Add(path, "%s has unprintable characters; remove them", refusal.Quote(value))
	}
	return value
}

// bmc never repeats a URL in a message, since it may hold a password.
func (c *Checker) bmc(in *musterv1.Bmc) *musterv1.Bmc {
	out := &musterv1.Bmc{Url: bmc.WithScheme(strings.TrimSpace(in.GetUrl())), Credentials: c.Word("bmc.credentials", in.GetCredentials())}
	out.BootMode = strings.ToLower(strings.TrimSpace(in.GetBootMode()))
	if out.BootMode != "" && out.BootMode != bmc.UEFI && out.BootMode != bmc.Legacy {
		c.Add("bmc.bootMode", "%s is not a boot mode; use uefi or legacy", refusal.Quote(in.GetBootMode()))
	}
	if out.Url == "" && out.Credentials == "" && out.BootMode == "" {
		return nil
	}
	if out.Url == "" && c.isPartial {
		return out
	}
	if out.Url == "" && out.Credentials == "" {
		c.Add("bmc.url", "is required with a boot mode; give the BMC's address, or clear bmc.bootMode too")
	} else if err := bmc.CheckURL(out.Url); err != nil {
		c.Add("bmc.url", "%v", err)
	} else {
		c.text("bmc.url", out.Url)
	}
	return out
}

func suchAs(candidate string, isValid func(string) bool) string {
	if candidate == "" || !isValid(candidate) {
		return ""
	}
	return ", such as " + strconv.Quote(candidate)
}

// spelling returns the known word that value is, in any letter case.
func spelling(value string, known []string) (string, bool) {
	i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, strings.TrimSpace(value)) })
	if i < 0 {
		return value, false
	}
	return known[i], true
}

func isForbiddenInNotes(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }

func trimNotes(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) }

func (c *Checker) notes(text string) string {
	text = trimNotes(text)
	if len(text) > maxNotes {
		c.Add("notes", "%d bytes are over the limit of %d; shorten them", len(text), maxNotes)
	} else if strings.ContainsFunc(text, isForbiddenInNotes) {
		c.Add("notes", "have control characters other than tabs and line breaks; remove them")
	}
	return text
}

// FitNotes makes any text valid as notes: control characters become spaces, and what is over the limit is cut off.
func FitNotes(text string) (fitted string, cut bool) {
	fitted = strings.Map(func(r rune) rune {
		if isForbiddenInNotes(r) {
			return ' '
		}
		return r
	}, trimNotes(text))
	if len(fitted) <= maxNotes {
		return fitted, false
	}
	const ellipsis = "…"
	return strings.ToValidUTF8(fitted[:maxNotes-len(ellipsis)], "") + ellipsis, true
}
