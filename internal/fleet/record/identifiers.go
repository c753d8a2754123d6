package record

import (
	"net"
	"net/netip"
	"slices"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An Identifier is a value by which a record can be found. Several records may have the same one.
type Identifier struct {
	Kind  Kind
	Value string
}

// A Kind says which field of a record an Identifier comes from.
type Kind int

// The kinds of Identifier.
const (
	ByID Kind = iota
	ByName
	ByAlias
	ByShortName  // the first label of each dotted name or alias
	ByProviderID // only those of another scheme; muster:// is found by id
	ByInternalIP
	ByExternalIP
	ByExternalID // in the form that ExternalKey gives
	ByUUID       // in the form that smbios.UUIDKey gives
	BySerial     // in the form that smbios.SerialKey gives
	ByMAC
	ByPool
	ByBMC     // the BMC's host, followed by the system's path if the URL has one
	ByBMCHost // only the host, and only if the URL has a system's path
	ByBMCIP   // only the host, without its port, and only if it is an IP
	ByDisk    // the id and the serial of each fixed disk
	kindCount
)

// IPKinds are the kinds whose values are IPs.
var IPKinds = []Kind{ByInternalIP, ByExternalIP, ByBMCIP}

// Of returns the identifier of this kind that has a value.
func (k Kind) Of(value string) Identifier { return Identifier{k, value} }

// IsHardware reports whether the kind is a UUID, a serial or a MAC.
func (k Kind) IsHardware() bool { return k == ByUUID || k == BySerial || k == ByMAC }

// The last placeholder is the MAC of a BMC's USB NIC, which many unrelated hosts report.
var placeholderMACs = []string{"", "00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "be:3a:f2:b6:05:9f"}

// ExternalKey joins a record's source and its id there.
func ExternalKey(in *musterv1.Instance) string { return in.Source + "/" + in.ExternalId }

// Has reports whether a record has an identifier.
func Has(in *musterv1.Instance, id Identifier) bool {
	var buffer [8]string
	return slices.Contains(appendValues(buffer[:0], in, id.Kind), id.Value)
}

// EachIdentifier visits every identifier of a record.
func EachIdentifier(in *musterv1.Instance, visit func(Identifier)) {
	var buffer [8]string
	for kind := range kindCount {
		if kind == ByBMC || kind == ByBMCHost || kind == ByBMCIP {
			continue
		}
		for _, value := range appendValues(buffer[:0], in, kind) {
			visit(kind.Of(value))
		}
	}
	eachBMCIdentifier(in.Bmc, visit)
}

// EachUniqueIdentifier visits those that a rule of uniqueness is about.
func EachUniqueIdentifier(in *musterv1.Instance, visit func(Identifier)) {
	var buffer [8]string
	for _, kind := range [...]Kind{ByID, ByName, ByAlias, ByProviderID, ByInternalIP, ByExternalID} {
		for _, value := range appendValues(buffer[:0], in, kind) {
			visit(kind.Of(value))
		}
	}
}

// HardwareIdentifiers returns the UUID, the serial and the MACs, in that order. It leaves out placeholders.
func HardwareIdentifiers(h *musterv1.Hardware) (ids []Identifier) {
	if h == nil {
		return nil
	}
	ids = make([]Identifier, 0, 2+len(h.Macs))
	var buffer [8]string
	for _, kind := range []Kind{ByUUID, BySerial, ByMAC} {
		for _, value := range appendHardwareValues(buffer[:0], h, kind) {
			ids = append(ids, kind.Of(value))
		}
	}
	return ids
}

// DiskValues returns the values of the kind ByDisk.
func DiskValues(h *musterv1.Hardware) []string { return appendDiskValues(nil, h) }

func appendDiskValues(values []string, h *musterv1.Hardware) []string {
	for _, d := range h.GetFacts().GetDisks() {
		for _, value := range [...]string{d.Id, smbios.SerialKey(d.Serial)} {
			if value != "" && !d.Removable {
				values = append(values, value)
			}
		}
	}
	return values
}

func appendValues(values []string, in *musterv1.Instance, kind Kind) []string {
	switch kind {
	case ByID:
		return append(values, Fold(in.Id))
	case ByName:
		return append(values, in.Name)
	case ByAlias:
		return append(values, in.Aliases...)
	case ByShortName:
		for _, name := range Names(in) {
			if short, dotted := ShortName(name); dotted {
				values = append(values, short)
			}
		}
	case ByProviderID:
		if _, ours := nodekeys.ParseProviderID(in.ProviderId); !ours {
			values = append(values, in.ProviderId)
		}
	case ByExternalID:
		if in.ExternalId != "" {
			values = append(values, ExternalKey(in))
		}
	case ByPool:
		if in.Pool != "" {
			values = append(values, in.Pool)
		}
	case ByDisk:
		return appendDiskValues(values, in.Hardware)
	case ByBMC, ByBMCHost, ByBMCIP:
		eachBMCIdentifier(in.Bmc, func(id Identifier) {
			if id.Kind == kind {
				values = append(values, id.Value)
			}
		})
	case ByInternalIP, ByExternalIP:
		for _, a := range in.Addresses {
			if kind == ByInternalIP && a.Type == InternalIP || kind == ByExternalIP && a.Type == ExternalIP {
				values = append(values, a.Address)
			}
		}
	default:
		return appendHardwareValues(values, in.Hardware, kind)
	}
	return values
}

// eachBMCIdentifier parses the URL once for all three kinds, because parsing is most of the cost of indexing a record.
func eachBMCIdentifier(b *musterv1.Bmc, visit func(Identifier)) {
	if b == nil {
		return
	}
	hostAndPort, system := bmc.Identify(b.Url)
	if hostAndPort == "" {
		return
	}
	visit(ByBMC.Of(hostAndPort + system))
	if system != "" {
		visit(ByBMCHost.Of(hostAndPort))
	}
	host, _, _ := net.SplitHostPort(hostAndPort)
	if ip, ok := ParseIP(host); ok {
		visit(ByBMCIP.Of(ip.String()))
	}
}

// IPs returns the addresses of a machine and of its BMC.
func IPs(in *musterv1.Instance) (ips []netip.Addr) {
	var buffer [8]string
	for _, kind := range IPKinds {
		for _, value := range appendValues(buffer[:0], in, kind) {
			if ip, ok := ParseIP(value); ok && !slices.Contains(ips, ip) {
				ips = append(ips, ip)
			}
		}
	}
	return ips
}

// SameBMC returns the identifiers of the records that may have this BMC. A URL without a system's path may mean any of
// its host's systems.
func SameBMC(b *musterv1.Bmc) []Identifier {
	host, system := bmc.Identify(b.GetUrl())
	if system == "" {
		return []Identifier{ByBMC.Of(host), ByBMCHost.Of(host)}
	}
	return []Identifier{ByBMC.Of(host), ByBMC.Of(host + system)}
}

func appendHardwareValues(values []string, h *musterv1.Hardware, kind Kind) []string {
	var key string
	switch kind {
	case ByUUID:
		key = smbios.UUIDKey(h.GetSystemUuid())
	case BySerial:
		key = smbios.SerialKey(h.GetSerial())
	case ByMAC:
		for _, mac := range h.GetMacs() {
			if !slices.Contains(placeholderMACs, mac) {
				values = append(values, mac)
			}
		}
	}
	if key != "" {
		values = append(values, key)
	}
	return values
}
