package bmcsim

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// An IPMI is a running ipmi_sim, OpenIPMI's simulator.
type IPMI struct {
	Address string
	t       testing.TB
	dir     string
	machine *Machine
}

// NewIPMI starts a BMC whose machine is on. guid is the system GUID that the BMC reports, as 32 hex digits.
// Its account has the lowest privilege level, and may have two sessions at once.
func NewIPMI(t testing.TB, guid string) *IPMI { return startIPMI(t, NewMachine(guid, true), "user 2") }

// SupermicroGUID is like what a Supermicro BMC gives instead of its machine's UUID: the board's code, and its own MAC.
const SupermicroGUID = "34313031" + "4d53" + "00005e005309" + "00000000"

// NewIPMIFor starts a BMC whose account may switch a machine.
func NewIPMIFor(t testing.TB, m *Machine) *IPMI { return startIPMI(t, m, "operator 8") }

// startIPMI takes the account's privilege level and its number of sessions.
func startIPMI(t testing.TB, m *Machine, account string) *IPMI {
	if _, err := exec.LookPath("ipmi_sim"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("ipmi_sim is missing; install OpenIPMI")
	}
	b := &IPMI{t: t, dir: t.TempDir(), machine: m}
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
chassis_control "bash chassis"
user 2 true %q %q %s md5
`, free.LocalAddr().(*net.UDPAddr).Port, strings.ReplaceAll(m.UUID, "-", ""), Username, Password, account))
	b.write("commands", "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n")
	b.write("chassis", fmt.Sprintf(`exec 3<>/dev/tcp/127.0.0.1/%d && echo "$*" >&3 && cat <&3`, b.serveChassis()))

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

// serveChassis answers the script that the simulator runs for each request about the chassis. It returns its port.
func (b *IPMI) serveChassis() int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	b.must(err)
	b.t.Cleanup(func() { listener.Close() })
	commands := map[string]string{"set power 1": On, "set power 0": Off, "set shutdown 1": Shutdown}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			line, _ := bufio.NewReader(conn).ReadString('\n')
			line = strings.TrimSpace(line)
			switch {
			case commands[line] != "":
				b.machine.receive(commands[line])
			case line == "set boot pxe": // the simulator does not pass the mode on
				b.machine.receiveOverride(Override{Target: NetworkBoot, Enabled: "Once"})
			case strings.HasPrefix(line, "set boot"):
				b.machine.receiveOverride(NoOverride)
			case line == "get boot" && b.machine.Override().Target == NetworkBoot:
				fmt.Fprintln(conn, "boot:pxe")
			case line == "get boot":
				fmt.Fprintln(conn, "boot:default")
			case b.machine.IsOn():
				fmt.Fprintln(conn, "power:1")
			default:
				fmt.Fprintln(conn, "power:0")
			}
			conn.Close()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

// SetPower turns the machine on or off.
func (b *IPMI) SetPower(on bool) { b.machine.SetPower(on) }

func (b *IPMI) write(name, content string) {
	b.must(os.WriteFile(filepath.Join(b.dir, name), []byte(content), 0o600))
}

func (b *IPMI) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}
