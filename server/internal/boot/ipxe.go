package boot

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/render"
)

// entryFile is the iPXE script that DHCP hands to every machine.
const entryFile = "boot.ipxe"

const (
	scriptStart = "#!ipxe\n"
	// nextBootDevice has a status other than 0, since UEFI goes on only after that.
	nextBootDevice = "exit 1\n"
	// A machine that is to ask again does so for two minutes.
	secondsBetweenTries, maxTries = 3, 40
)

// entryScript asks for the machine's own script, by the MAC that it boots from. A UUID or a serial would not do:
// boards and blades share those, and a new machine would be installed with a running one's name and address.
// The UUID is sent along only to recognise a working Node.
func (x *exchange) entryScript() string {
	address := x.baseURL() + url.PathEscape(x.secret) + "/${netX/mac:hexhyp}/ipxe?uuid=${uuid}"
	return scriptStart + chain(address)
}

func (x *exchange) isFromEntryScript() bool {
	return x.file == render.IPXE && x.URL.Query().Has("uuid")
}

// chain has a timeout, so that a daemon that hangs keeps no working machine from starting.
func chain(address string) string {
	return "chain --autofree --timeout 30000 " + address + " ||\n" + nextBootDevice
}

// script returns an answer as iPXE takes it.
func (x *exchange) script(answer install.Answer) string {
	query := x.URL.Query()
	tries, _ := strconv.Atoi(query.Get("tries"))
	switch {
	case answer.Verdict == install.Soon && tries < maxTries:
		query.Set("tries", strconv.Itoa(tries+1))
		again := x.baseURL() + url.PathEscape(x.secret) + "/" + url.PathEscape(x.machine) + "/ipxe?" + query.Encode()
		return fmt.Sprintf("%s%ssleep %d ||\n%s", scriptStart, echo(answer.Reason), secondsBetweenTries, chain(again))
	case answer.Verdict != install.Served:
		return diskScript(answer.Reason, answer.Verdict != install.Ended)
	}
	// A script that comes by another way, and does not ask for the seed, is served unchanged.
	first, rest, _ := strings.Cut(answer.Content, "\n")
	if !strings.HasPrefix(first, "#!") || !x.isFromEntryScript() && !strings.Contains(rest, "muster-seed") {
		return answer.Content
	}
	return first + "\nset muster-seed " + answer.Seed + "\n" + rest
}

// diskScript says why a machine gets no installer, and lets it go on to its disk.
func diskScript(reason string, isProblem bool) string {
	script := scriptStart + echo(reason) + echo("going on to the next boot device")
	if isProblem {
		script += "sleep 3 ||\n" // to read it
	}
	return script + nextBootDevice
}

// iPXE has no quoting, so whatever could mean something to it is left out.
var specialToIPXE = regexp.MustCompile(`[^\w .,:'"()/=@<>{}%*+-]`)

// echo prints each clause on a line of its own, since a semicolon would end the command.
func echo(text string) (lines string) {
	for clause := range strings.SplitSeq(text, "; ") {
		lines += "echo muster: " + specialToIPXE.ReplaceAllString(clause, "?") + "\n"
	}
	return lines
}
