package record

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The limits on a machine's facts.
const (
	maxFactEntries = 64
	maxFactText    = 128
)

var (
	// deviceName matches a file's name that needs no quoting, and that cannot leave its directory.
	deviceName = regexp.MustCompile(`^[A-Za-z0-9][\w.:=,@-]*$`)
	pciID      = regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{4}$`)
	linkState  = regexp.MustCompile(`^(up|down)$`)
)

// FitFacts makes any facts valid, since they must never fail an enrolment. It returns nil if nothing is left.
// A disk stays in the list even if its name is dropped, so that no other disk seems to be the only one.
func FitFacts(in *musterv1.HardwareFacts) *musterv1.HardwareFacts {
	out := &musterv1.HardwareFacts{
		CpuModel: fitText(in.GetCpuModel()), CpuSockets: max(in.GetCpuSockets(), 0), CpuCores: max(in.GetCpuCores(), 0),
		CpuThreads: max(in.GetCpuThreads(), 0), MemoryBytes: max(in.GetMemoryBytes(), 0),
	}
	removable := slices.DeleteFunc(slices.Clone(in.GetDisks()), func(d *musterv1.HardwareFacts_Disk) bool { return !d.GetRemovable() })
	for _, d := range firstEntries(append(FixedDisks(in), removable...)) {
		out.Disks = append(out.Disks, &musterv1.HardwareFacts_Disk{
			Name: ifMatches(deviceName, d.GetName()), Id: ifMatches(deviceName, d.GetId()), SizeBytes: max(d.GetSizeBytes(), 0),
			Model: fitText(d.GetModel()), Serial: fitText(d.GetSerial()), Rotational: d.GetRotational(), Removable: d.GetRemovable(),
		})
	}
	for _, g := range firstEntries(in.GetGpus()) {
		out.Gpus = append(out.Gpus, &musterv1.HardwareFacts_Gpu{PciId: ifMatches(pciID, g.GetPciId()), Model: fitText(g.GetModel())})
	}
	for _, n := range firstEntries(in.GetNics()) {
		mac, _ := ParseMAC(n.GetMac()) // empty if it is none
		out.Nics = append(out.Nics, &musterv1.HardwareFacts_Nic{
			Name: ifMatches(deviceName, n.GetName()), Mac: mac, Link: ifMatches(linkState, n.GetLink()), SpeedMbps: max(n.GetSpeedMbps(), 0),
		})
	}
	if ip, err := netip.ParseAddr(in.GetBmcAddress()); err == nil && ip.Zone() == "" && ip.IsGlobalUnicast() {
		out.BmcAddress = ip.Unmap().String()
	}
	if out.SizeVT() == 0 {
		return nil
	}
	return out
}

func firstEntries[T any](list []T) []T { return list[:min(len(list), maxFactEntries)] }

// ifMatches does not cut a long value, because a part of a name may be the name of something else.
func ifMatches(syntax *regexp.Regexp, value string) string {
	if len(value) > maxFactText || !syntax.MatchString(value) {
		return ""
	}
	return value
}

func fitText(text string) string {
	text = strings.ToValidUTF8(text[:min(len(text), maxFactText)], "")
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// FixedDisks returns the disks on which a system may be installed.
func FixedDisks(facts *musterv1.HardwareFacts) []*musterv1.HardwareFacts_Disk {
	return slices.DeleteFunc(slices.Clone(facts.GetDisks()), (*musterv1.HardwareFacts_Disk).GetRemovable)
}

// SetFacts gives a normalised record its facts, which may be nil.
func SetFacts(in *musterv1.Instance, facts *musterv1.HardwareFacts) {
	if in.Hardware != nil {
		in.Hardware.Facts = facts
	} else if facts != nil {
		in.Hardware = &musterv1.Hardware{Facts: facts}
	}
}

// ReportedBMC returns the URL of the BMC that a machine's facts name, or "". As in an import, a bare address is taken to
// speak Redfish, whose certificate is checked before a password is sent.
func ReportedBMC(in *musterv1.Instance) string {
	switch host := in.GetHardware().GetFacts().GetBmcAddress(); {
	case host == "":
		return ""
	case strings.Contains(host, ":"):
		return "redfish://[" + host + "]"
	default:
		return "redfish://" + host
	}
}

// MayHaveChosenItsBMC reports whether a record's bmc.url may be only the word of a machine that enrolled. Giving such a
// record credentials is a person's decision, and never that of a source or an undo.
func MayHaveChosenItsBMC(in *musterv1.Instance) bool {
	return in.GetHardware().GetFacts() != nil && in.GetBmc().GetUrl() != "" && in.GetBmc().GetCredentials() == ""
}
