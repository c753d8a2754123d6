package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// oldCurl runs this machine's curl, but only with options that RHEL 8's curl 7.61 has.
// Before you add one, look up in curl's manual which release brought it.
const oldCurl = `#!/bin/sh
for arg; do
  case $arg in
    --silent | --show-error | --retry | --retry-connrefused | --cacert | --header | --data | --write-out) ;;
    -*) echo "curl: option $arg is not known to be in curl 7.61" >&2; exit 2 ;;
  esac
done
PATH=${PATH#*:} exec curl "$@"
`

// enrollScript runs deploy/hooks/enroll.sh for the machine that sysfs describes.
func (w *world) enrollScript(sysfs, token string) (stdout, stderr string, err error) {
	w.Helper()
	bin := w.TempDir()
	must(w, os.WriteFile(filepath.Join(bin, "curl"), []byte(oldCurl), 0o755))
	var warnings strings.Builder
	cmd := exec.Command(filepath.Join(rig.Root(), "deploy", "hooks", "enroll.sh"), w.daemon.URL(), w.daemon.CAFile(), "192.0.2.7")
	cmd.Env = append(w.rig.Environment(), "PATH="+bin+":"+os.Getenv("PATH"), "SYSFS="+sysfs, "MUSTER_TOKEN="+token)
	cmd.Stderr = &warnings
	output, err := cmd.Output()
	return string(output), warnings.String(), err
}

func TestEnrollingWithOnlyCurl(t *testing.T) {
	need(t, "curl")
	const serialFile, leftOut = "class/dmi/id/product_serial", "without its serial"
	for _, c := range []struct {
		name                  string
		remove                string
		write                 map[string]string
		uuid, serial, warning string
	}{
		{name: "a server is known by its UUID, serial and MAC", uuid: boardUUID, serial: "470XVD3"},
		{
			name:  "quotes, backslashes and spaces in a serial are kept",
			write: map[string]string{serialFile: ` a", "macs": [] \n %s $(b) 'c' \` + " \n"},
			uuid:  boardUUID, serial: `a", "macs": [] \n %s $(b) 'c' \`,
		},
		{
			name:  "control characters in a serial are dropped",
			write: map[string]string{serialFile: "A\x1b\tB\r\nC\x7f\n"},
			uuid:  boardUUID, serial: "ABC",
		},
		{
			name:  "a serial that is not ASCII is left out",
			write: map[string]string{serialFile: "A\xff\xff\n"},
			uuid:  boardUUID, warning: leftOut,
		},
		{
			name:  "a serial that the daemon would refuse as too long is left out",
			write: map[string]string{serialFile: strings.Repeat("AB", 257)},
			uuid:  boardUUID, warning: leftOut,
		},
		{
			name:   "a serial that cannot be read is left out",
			remove: serialFile, write: map[string]string{serialFile + "/so-that-even-root-fails": ""},
			uuid: boardUUID, warning: leftOut,
		},
		{name: "a machine may have no serial", remove: serialFile, uuid: boardUUID},
		{
			name:   "a board without SMBIOS has its device tree's serial",
			remove: "class/dmi", write: map[string]string{"firmware/devicetree/base/serial-number": "10000000c0ffee07\x00"},
			serial: "10000000c0ffee07",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, sysfs := withDaemon(t), sysfsFixture(t)
			if c.remove != "" {
				must(t, os.RemoveAll(filepath.Join(sysfs, c.remove)))
			}
			for file, content := range c.write {
				must(t, os.MkdirAll(filepath.Dir(filepath.Join(sysfs, file)), 0o755))
				must(t, os.WriteFile(filepath.Join(sysfs, file), []byte(content), 0o644))
			}
			stdout, stderr, err := w.enrollScript(sysfs, strings.TrimSpace(w.run("token", "create", "--role", "enroll")))
			if err != nil || !strings.Contains(stderr, c.warning) || c.warning == "" && stderr != "" {
				t.Fatalf("%v: %s%s", err, stdout, stderr)
			}

			var answer struct{ ID string }
			must(t, json.Unmarshal([]byte(stdout), &answer))
			text := w.rest("GET", "/v1/instances/"+answer.ID, "")
			var record struct {
				Hardware struct{ SystemUUID, Serial string }
			}
			must(t, json.Unmarshal([]byte(text), &record))
			if record.Hardware.SystemUUID != c.uuid || record.Hardware.Serial != c.serial {
				t.Errorf("the hardware is %q, want the UUID %q and the serial %q", record.Hardware, c.uuid, c.serial)
			}
			if !strings.Contains(text, "00:00:5e:00:53:07") || !strings.Contains(text, "192.0.2.7") {
				t.Errorf("the record lacks the MAC or the address: %s", text)
			}
		})
	}
}

func TestTheCurlScriptFailsWithTheDaemonsReason(t *testing.T) {
	need(t, "curl")
	w := withDaemon(t)
	w.run("add", "gone", "--uuid", boardUUID)
	w.retire("gone")
	stdout, stderr, err := w.enrollScript(sysfsFixture(t), strings.TrimSpace(w.run("token", "create", "--role", "enroll")))
	var exit *exec.ExitError
	if !errors.As(err, &exit) || exit.ExitCode() != 22 || !json.Valid([]byte(stdout)) || !strings.Contains(stdout, "retired") {
		t.Errorf("want curl's exit status 22 and the reason, got %v: %s%s", err, stdout, stderr)
	}
}
