package bmc

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An address is a parsed BMC URL: the protocol, and where the BMC is.
type address struct {
	scheme     string // https, http or ipmi
	host, port string
	system     string // the path of a Redfish system, or "" to look for it
}

const schemeIPMI = "ipmi"

var defaultPorts = map[string]string{"https": "443", "http": "80", schemeIPMI: "623"}

// Metal3 uses a driver's name as the URL scheme. The drivers for one protocol differ only in how they boot a machine,
// which does not matter to muster.
var (
	ipmiDrivers    = []string{"ipmi", "libvirt"}
	redfishDrivers = []string{
		"redfish", "redfish-virtualmedia", "redfish-uefihttp", "ibmc",
		"idrac-redfish", "idrac-virtualmedia", "ilo5-redfish", "ilo5-virtualmedia",
	}
	// In Metal3 these drivers use a vendor's own protocol. Their BMCs also support Redfish, so muster uses that.
	vendorDrivers = []string{"idrac", "ilo4", "ilo4-virtualmedia", "ilo5", "irmc"}
)

var (
	webPorts = []string{"80", "443", "8000", "8443"}
	// secretParameter matches the name of a query parameter that may hold credentials.
	secretParameter = regexp.MustCompile(`(?i)user|login|pass|pw|secret|token|key|auth|cred`)

	errURLShape = errors.New("must be redfish://HOST[:PORT][/SYSTEM], redfish+http://… or ipmi://HOST[:PORT], " +
		"or a Metal3 BMC address such as idrac-redfish://HOST")
	errSecretInURL = errors.New("must not hold a user or password; name a set of credentials in bmc.credentials instead")
)

// WithScheme expands Metal3's two short forms of a BMC address. DRIVER:HOST becomes DRIVER://HOST. HOST:PORT becomes
// ipmi://HOST:PORT, unless PORT is a usual port for a web server. A bare host is returned unchanged, because it could
// use either protocol.
func WithScheme(text string) string {
	_, port, err := net.SplitHostPort(text)
	if err == nil && isPort(port) && !slices.Contains(webPorts, port) && !strings.Contains(text, "/") {
		return "ipmi://" + text
	}
	scheme, rest, _ := strings.Cut(text, ":")
	host, _, _ := strings.Cut(rest, "/")
	hasHost := strings.Trim(host, "0123456789") != "" // in idrac:443, the host is idrac
	driver, _, _ := strings.Cut(strings.ToLower(scheme), "+")
	if hasHost && slices.Contains(slices.Concat(ipmiDrivers, redfishDrivers, vendorDrivers), driver) {
		return scheme + "://" + rest
	}
	return text
}

// checkQuery accepts query parameters, as Metal3 does, unless they look like credentials. muster ignores all of them.
// Metal3 reads privilegelevel, but muster always asks for the lowest level that a job needs.
func checkQuery(query string) error {
	if query == "" {
		return nil
	}
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return errURLShape
	}
	for name := range parameters {
		if secretParameter.MatchString(name) {
			return errSecretInURL
		}
	}
	return nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// CheckURL validates a record's bmc.url. The error does not quote the URL, which may contain a password.
func CheckURL(text string) error {
	_, err := parseURL(text)
	return err
}

// Identify returns what the spellings of one BMC's URL have in common. The protocol does not count, nor a usual port.
// system is empty if the URL names none, and host is empty if the URL is not valid.
func Identify(text string) (host, system string) {
	a, err := parseURL(text)
	if err != nil {
		return "", ""
	}
	if ip, err := netip.ParseAddr(a.host); err == nil {
		a.host = ip.Unmap().String()
	}
	if a.port == defaultPorts[a.scheme] {
		a.port = ""
	}
	return net.JoinHostPort(a.host, a.port), strings.ToLower(strings.TrimSuffix(a.system, "/"))
}

func parseURL(text string) (address, error) {
	if text == "" {
		return address{}, errors.New("is required with credentials; give the BMC's address, such as redfish://HOST")
	} else if strings.Contains(text, "@") {
		return address{}, errSecretInURL
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Port() != "" && !isPort(u.Port()) || u.Fragment != "" {
		return address{}, errURLShape
	}
	if err := checkQuery(u.RawQuery); err != nil {
		return address{}, err
	}
	a := address{host: strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")}
	if strings.Contains(a.host, ":") && !strings.HasPrefix(u.Host, "[") {
		return address{}, errors.New("must have an IPv6 address in brackets, as in redfish://[2001:db8::9]")
	}

	driver, transport, _ := strings.Cut(u.Scheme, "+")
	a.scheme = cmp.Or(transport, "https")
	switch {
	case slices.Contains(ipmiDrivers, u.Scheme):
		a.scheme = schemeIPMI
	case a.scheme != "https" && a.scheme != "http":
		return address{}, errURLShape
	case slices.Contains(redfishDrivers, driver):
		if !slices.Contains([]string{"", "/redfish", "/redfish/v1", systemsPath}, strings.TrimSuffix(u.Path, "/")) {
			a.system = u.EscapedPath()
		}
	case !slices.Contains(vendorDrivers, driver):
		return address{}, errURLShape
	}
	a.port = cmp.Or(u.Port(), defaultPorts[a.scheme])
	return a, nil
}
