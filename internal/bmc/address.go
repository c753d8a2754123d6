package bmc

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// An address is where a BMC is, and how to speak to it.
type address struct {
	scheme     string // https, http or ipmi
	host, port string
	system     string // the path of a Redfish system, or "" to look for the only one
}

const schemeIPMI = "ipmi"

// Metal3 names a driver in the scheme. The drivers differ in how they boot a machine, which is nothing to us.
var (
	ipmiDrivers    = []string{"ipmi", "libvirt"}
	redfishDrivers = []string{"redfish", "redfish-virtualmedia", "redfish-uefihttp", "idrac-redfish", "idrac-virtualmedia", "ilo5-redfish", "ilo5-virtualmedia"}
	// These use a vendor's own protocol, on BMCs that speak Redfish as well.
	vendorDrivers = []string{"idrac", "ilo4", "ilo4-virtualmedia", "ilo5", "irmc"}
)

// WithScheme makes ipmi://HOST:PORT of HOST:PORT, as Metal3 does, unless that is a
// web server's port. It leaves a bare host, which could speak either protocol.
func WithScheme(text string) string {
	if _, port, err := net.SplitHostPort(text); err == nil && isPort(port) && !slices.Contains([]string{"80", "443", "8000", "8443"}, port) && !strings.Contains(text, "/") {
		return "ipmi://" + text
	}
	return text
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// CheckURL says what is wrong with a record's bmc.url, without quoting it.
func CheckURL(text string) error {
	_, err := parseURL(text)
	return err
}

func parseURL(text string) (address, error) {
	if text == "" {
		return address{}, errors.New("is required with credentials; give the BMC's address, such as redfish://HOST")
	} else if strings.Contains(text, "@") {
		return address{}, errors.New("must not hold a user or password; name a set of credentials in bmc.credentials instead")
	}
	errShape := errors.New("must be redfish://HOST[:PORT][/SYSTEM], redfish+http://… or ipmi://HOST[:PORT], or one of Metal3's spellings of those")
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Port() != "" && !isPort(u.Port()) || u.Fragment != "" {
		return address{}, errShape
	}
	a := address{host: strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")}
	if strings.Contains(a.host, ":") && !strings.HasPrefix(u.Host, "[") {
		return address{}, errors.New("must have an IPv6 address in brackets, as in redfish://[2001:db8::9]")
	}

	driver, transport, _ := strings.Cut(u.Scheme, "+")
	a.scheme = cmp.Or(transport, "https")
	switch {
	case slices.Contains(ipmiDrivers, u.Scheme):
		// The lowest privilege is always enough to read the power state.
		if query := strings.ToLower(u.RawQuery); query != "" && !slices.Contains([]string{"user", "operator", "administrator"}, strings.TrimPrefix(query, "privilegelevel=")) {
			return address{}, errShape
		}
		a.scheme = schemeIPMI
	case u.RawQuery != "" || a.scheme != "https" && a.scheme != "http":
		return address{}, errShape
	case slices.Contains(redfishDrivers, driver):
		if !slices.Contains([]string{"", "/redfish", "/redfish/v1", systemsPath}, strings.TrimSuffix(u.Path, "/")) {
			a.system = u.EscapedPath()
		}
	case !slices.Contains(vendorDrivers, driver):
		return address{}, errShape
	}
	a.port = cmp.Or(u.Port(), map[string]string{"https": "443", "http": "80", schemeIPMI: "623"}[a.scheme])
	return a, nil
}
