package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
)

const (
	qemu          = "qemu-system-x86_64"
	uefiCode      = "/usr/share/OVMF/OVMF_CODE_4M.fd"
	uefiVariables = "/usr/share/OVMF/OVMF_VARS_4M.fd"
	diskSize      = 8 << 30
)

var (
	withKVM = []string{"-accel", "kvm", "-cpu", "host", "-smp", "2"}
	// With cx16, Linux panics in about one emulated boot of two.
	emulated = []string{"-accel", "tcg", "-cpu", "qemu64,-cx16", "-smp", "1"}

	board    = []string{"-machine", "q35,graphics=off", "-nodefaults", "-display", "none"}
	firmware = []string{"-drive", "if=pflash,format=raw,readonly=on,file=" + uefiCode}
)

// A vm runs a machine. It has a QEMU process while the machine is on.
type vm struct {
	machine
	rack *rack
	// state is what the BMC shows.
	state *bmcsim.Machine

	mu      sync.Mutex
	process *rig.Process
}

func (r *rack) makeMachines(ctx context.Context) error {
	r.acceleration = withKVM
	if err := r.probeKVM(ctx); err != nil {
		say("  KVM does not work here (%v), so the machines are emulated, and slow", err)
		r.acceleration = emulated
	}
	count := max(r.machines, len(rackedMachines()))
	for i := range count {
		v := &vm{machine: machine(i + 1), rack: r}
		if err := v.makeHardware(ctx); err != nil {
			return err
		}
		r.vms = append(r.vms, v)
	}
	return r.startBMCs()
}

// probeKVM boots firmware with KVM. In some virtual machines /dev/kvm opens, and then fails to run a guest.
func (r *rack) probeKVM(ctx context.Context) error {
	variables := []string{"-drive", "if=pflash,format=raw,readonly=on,file=" + uefiVariables, "-serial", "file:/dev/stdout"}
	probe, err := r.rig.Start(qemu, slices.Concat(board, withKVM, firmware, variables)...)
	if err != nil {
		return err
	}
	defer probe.Kill()
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	const booted, failed = "BdsDxe", "KVM"
	_ = probe.Await(ctx, func() error { // the log tells the result
		log := probe.Log()
		return unless(strings.Contains(log, booted) || strings.Contains(log, failed), "no news")
	})
	firstLine, _, _ := strings.Cut(probe.Log(), "\n")
	return unless(strings.Contains(probe.Log(), booted), "QEMU printed %q", firstLine)
}

// makeHardware plugs the machine in. A disk that was kept stays as it is.
func (v *vm) makeHardware(ctx context.Context) error {
	if err := ip(ctx, "tuntap add "+v.tap()+" mode tap", "link set "+v.tap()+" master "+bridge+" up"); err != nil {
		return err
	}
	disk := inState(v.file("disk"))
	if exists(disk) {
		return nil
	}
	if v.hasUEFI() {
		variables, err := os.ReadFile(uefiVariables)
		if err != nil {
			return err
		}
		if err := os.WriteFile(inState(v.file("nvram")), variables, 0o600); err != nil {
			return err
		}
	}
	return errors.Join(os.WriteFile(disk, nil, 0o600), os.Truncate(disk, diskSize))
}

// args describe a machine that boots from the network first, and then from its disk.
func (v *vm) args() []string {
	nic := "virtio-net-pci,netdev=net,bootindex=1,mac=" + v.mac()
	args := slices.Concat(board, v.rack.acceleration)
	if v.hasUEFI() {
		nic += ",romfile=" // as on a real server, the firmware's own PXE client has to fetch iPXE
		args = append(args, firmware...)
		args = append(args, "-drive", "if=pflash,format=raw,file="+v.file("nvram"))
		args = append(args, "-fw_cfg", "name=opt/org.tianocore/IPv6Support,string=n") // or it waits minutes for DHCPv6
	}
	return append(args,
		"-m", "1536", "-device", "virtio-rng-pci",
		"-uuid", v.uuid(), "-smbios", "type=1,manufacturer=QEMU,product=Lab,serial="+v.serial(),
		"-netdev", "tap,id=net,script=no,downscript=no,ifname="+v.tap(), "-device", nic,
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,discard=unmap,file="+v.file("disk"),
		"-device", "virtio-blk-pci,drive=disk,bootindex=2,serial=DISK-"+v.serial(),
		"-chardev", "file,id=screen,append=on,path="+v.file("log"), "-serial", "chardev:screen",
		"-serial", "unix:"+v.file("shell")+",server=on,wait=off",
		"-qmp", "unix:"+v.file("qmp")+",server=on,wait=off",
	)
}

func (v *vm) switchOn() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.process != nil && v.process.Running() {
		return nil
	}
	process, err := v.rack.rig.Start(qemu, v.args()...)
	if err != nil {
		return err
	}
	v.process = process
	v.state.SetPower(true)
	go func() {
		_ = process.Wait() // a power cut is an error too
		if log := process.Log(); log != "" {
			say("  %s: %s", v.serial(), log)
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.state.SetPower(v.process.Running())
	}()
	return nil
}

// cutPower loses whatever the machine has not yet written to its disk.
func (v *vm) cutPower() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.process != nil {
		v.process.Kill()
	}
}

// pressPowerButton sends the ACPI event that asks the operating system to shut down.
func (v *vm) pressPowerButton() error {
	monitor, err := net.Dial("unix", filepath.Join(stateDir, v.file("qmp")))
	if err != nil {
		return err
	}
	defer monitor.Close()
	if err := monitor.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(monitor, `{"execute": "qmp_capabilities"} {"execute": "system_powerdown"}`); err != nil {
		return err
	}
	// QEMU drops the commands of a client that has left.
	for lines := bufio.NewScanner(monitor); lines.Scan(); {
		if strings.Contains(lines.Text(), `"POWERDOWN"`) {
			return nil
		}
	}
	return errors.New("QEMU did not confirm the power button")
}
