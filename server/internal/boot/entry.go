package boot

import (
	"net/http"
	"net/url"
)

// entryFile is the iPXE script that DHCP hands to every machine.
const entryFile = "boot.ipxe"

// entryScript asks for the machine's own script, by the MAC that it boots from. A UUID or a serial would not do:
// boards and blades share those, and a new machine would be installed with a running one's name and address.
//
// Nothing of a request reaches a template, so the script leaves the address of the machine's files in a setting of iPXE's.
func entryScript(r *http.Request, secret string) string {
	base := url.URL{Scheme: "http", Host: r.Host, Path: "/boot/" + secret + "/"}
	if r.TLS != nil {
		base.Scheme = "https"
	}
	return "#!ipxe\n" +
		"set muster-seed " + base.String() + "${netX/mac:hexhyp}/\n" +
		"chain --autofree ${muster-seed}ipxe ||\n" +
		"exit 1\n"
}
