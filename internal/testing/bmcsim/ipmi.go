package bmcsim

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// An IPMI is a running ipmi_sim, OpenIPMI's simulator. Its account has the lowest privilege level, and may have two
// sessions at once.
type IPMI struct {
	Address string
	t       testing.TB
	dir     string
}

// NewIPMI starts a BMC whose machine is on. guid is the system GUID that the BMC reports, as 32 hex digits.
func NewIPMI(t testing.TB, guid string) *IPMI {
	if _, err := exec.LookPath("ipmi_sim"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("ipmi_sim is missing; install OpenIPMI")
	}
	b := &IPMI{t: t, dir: t.TempDir()}
	free, err := net.ListenPacket("udp", "127.0.0.1:0")
	b.must(err)
	b.Address = free.LocalAddr().String()
	b.must(free.Close())

	b.write("lan.conf", fmt.Sprintf(`name "sim"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %d
  priv_limit admin
  allowed_auths_user md5
  guid %s
endlan
chassis_control "sh chassis"
user 2 true %q %q user 2 md5
`, free.LocalAddr().(*net.UDPAddr).Port, guid, Username, Password))
	b.write("commands", "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n")
	b.write("chassis", "cat power\n")
	b.SetPower(true)

	cmd := exec.Command("ipmi_sim", "-c", "lan.conf", "-f", "commands", "-s", ".", "-n")
	cmd.Dir = b.dir
	b.must(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	b.awaitReady()
	return b
}

// awaitReady sends RMCP presence pings until the simulator answers.
func (b *IPMI) awaitReady() {
	conn, err := net.Dial("udp", b.Address)
	b.must(err)
	defer conn.Close()
	for range 1200 {
		_, _ = conn.Write([]byte{6, 0, 0xff, 6, 0, 0, 0x11, 0xbe, 0x80, 0, 0, 0})
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		_, err = conn.Read(make([]byte, 64))
		if err == nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	b.must(err)
}

// SetPower turns the machine on or off.
func (b *IPMI) SetPower(on bool) {
	b.write("next", map[bool]string{true: "power:1\n", false: "power:0\n"}[on])
	b.must(os.Rename(filepath.Join(b.dir, "next"), filepath.Join(b.dir, "power")))
}

func (b *IPMI) write(name, content string) {
	b.must(os.WriteFile(filepath.Join(b.dir, name), []byte(content), 0o600))
}

func (b *IPMI) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}
