package bmcsim

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Debian installs python3-pyghmi for its own Python, which may not be the first one on PATH.
const debianPython = "/usr/bin/python3"

// pyghmiProgram serves a BMC on a free port, and prints that port.
const pyghmiProgram = `
import sys
from pyghmi.ipmi.bmc import Bmc

username, password, state = sys.argv[1:]

class Machine(Bmc):
    def get_power_state(self):
        return state

bmc = Machine({username: password}, port=0, address="127.0.0.1")
bmc.port = bmc.serversocket.getsockname()[1]
print(bmc.port, flush=True)
bmc.listen()
`

// NewPyghmi starts pyghmi's BMC, on which VirtualBMC is built, and returns its address. state is "on" or "off".
func NewPyghmi(t testing.TB, state string) string {
	t.Helper()
	output, err := exec.Command(debianPython, "-c", "import pyghmi.ipmi.bmc").CombinedOutput()
	if err != nil {
		report := t.Skipf
		if os.Getenv("CI") == "true" {
			report = t.Fatalf
		}
		report("pyghmi is missing; install python3-pyghmi: %v\n%s", err, output)
	}

	cmd := exec.Command(debianPython, "-c", pyghmiProgram, Username, Password, state)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	port, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("pyghmi did not start: %v", err)
	}
	return "127.0.0.1:" + strings.TrimSpace(port)
}
