package discover

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/jaypipes/ghw"
	"github.com/jaypipes/pcidb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A host is where a machine's file systems are: its sysfs, and beside that proc, dev and run.
type host struct{ sysfs string }

func (h host) beside(path string) string { return filepath.Join(h.sysfs, "..", path) }

func (h host) has(path ...string) bool {
	_, err := os.Stat(filepath.Join(h.sysfs, filepath.Join(path...)))
	return err == nil
}

// number returns 0 for a file of sysfs that it cannot read.
func (h host) number(path ...string) int {
	text, _ := os.ReadFile(filepath.Join(h.sysfs, filepath.Join(path...)))
	n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return n
}

// options returns a context with ghw's settings, which then reads none from the environment.
func (h host) options() context.Context {
	paths := map[string]string{"/sys": h.sysfs, "/proc": h.beside("proc"), "/run": h.beside("run"), "/var": h.beside("var")}
	for name, path := range paths {
		paths[name], _ = filepath.Abs(path) // ghw takes each from the root
	}
	ctx := ghw.WithPathOverrides(paths)(context.Background())
	ctx = ghw.WithDisableTopology()(ctx)
	return ghw.WithLogger(slog.New(slog.DiscardHandler))(ctx)
}

// facts leaves out what it cannot read.
func (h host) facts(ctx context.Context, links []link) *musterv1.HardwareFacts {
	facts := &musterv1.HardwareFacts{Disks: h.disks(), Gpus: h.gpus(), Nics: h.nics(links), BmcAddress: h.bmcAddress(ctx)}
	if cpus, err := ghw.CPU(h.options()); err == nil && len(cpus.Processors) > 0 {
		facts.CpuModel, facts.CpuSockets = known(cpus.Processors[0].Model), int32(len(cpus.Processors))
		facts.CpuCores, facts.CpuThreads = int32(cpus.TotalCores), int32(cpus.TotalHardwareThreads)
	}
	if memory, err := ghw.Memory(h.options()); err == nil {
		facts.MemoryBytes = memory.TotalPhysicalBytes
	}
	return facts
}

// known drops ghw's word for a value that it could not read.
func known(text string) string {
	if text == "unknown" {
		return ""
	}
	return plain(text)
}

// gpuVendors are NVIDIA, AMD and Intel. Another vendor's VGA controller is the console of a BMC or of a virtual machine.
var gpuVendors = []string{"10de", "1002", "8086"}

// gpus asks the PCI bus, because a discovery image has no driver for a GPU.
func (h host) gpus() (gpus []*musterv1.HardwareFacts_Gpu) {
	names, err := pcidb.New(&pcidb.WithOption{Chroot: new(h.beside("")), EnableNetworkFetch: new(false)})
	if err != nil {
		names = new(pcidb.DB)
	}
	bus, err := ghw.PCI(ghw.WithPCIDB(names)(h.options()))
	if err != nil {
		return nil
	}
	const display, accelerator, vga = "03", "12", "00"
	for _, d := range bus.Devices {
		isConsole := d.Subclass.ID == vga && !slices.Contains(gpuVendors, d.Vendor.ID)
		if d.Class.ID == display && !isConsole || d.Class.ID == accelerator {
			gpus = append(gpus, &musterv1.HardwareFacts_Gpu{PciId: d.Vendor.ID + ":" + d.Product.ID, Model: known(d.Product.Name)})
		}
	}
	return gpus
}

func (h host) nics(links []link) (nics []*musterv1.HardwareFacts_Nic) {
	for _, l := range links {
		if !l.isNIC() {
			continue
		}
		nic := &musterv1.HardwareFacts_Nic{Name: plain(l.name), Mac: l.mac.String()}
		if l.carrier {
			nic.Link, nic.SpeedMbps = "up", int32(max(h.number("class/net", l.name, "speed"), 0))
		} else if l.up {
			nic.Link = "down"
		}
		nics = append(nics, nic)
	}
	return nics
}
