package render

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/record"
)

// A diskError is shown without its place in the template, since the template is not at fault.
type diskError string

func (e diskError) Error() string { return string(e) }

// Disk is the disk to install on. It never guesses, because an installer erases it.
func (d *data[Text]) Disk() (Text, error) {
	in := d.machine.record
	if in == nil {
		return "", errors.New("an unknown machine has no disk to install on")
	}
	if chosen := in.Variables["disk"]; chosen != "" {
		return Text(chosen), nil
	}
	reported := in.Hardware.GetFacts()
	fixed := record.FixedDisks(reported)
	// A kernel's name, such as sdb, may be another disk's at the next boot. An optical drive is always srN, so it takes no disk's.
	disksWithSuchNames := 0
	for _, disk := range reported.GetDisks() {
		if !strings.HasPrefix(disk.Name, "sr") {
			disksWithSuchNames++
		}
	}
	if len(fixed) == 1 && (fixed[0].Id != "" || fixed[0].Name != "" && disksWithSuchNames == 1) {
		return Text(fields.DiskPath(fixed[0])), nil
	}

	advice := fmt.Sprintf("choose the disk to erase with muster set %s --variable disk=PATH", d.machine.StoredName())
	switch {
	case reported == nil:
		return "", diskError("it has not reported its disks; run muster enroll on it, or " + advice)
	case len(fixed) == 0:
		return "", diskError("it has reported no fixed disk; " + advice)
	case len(fixed) == 1:
		return "", diskError(fmt.Sprintf("its fixed disk %s has no name that lasts from one boot to the next; %s",
			fields.DiskText(fixed[0]), advice))
	}
	var disks []string
	for _, disk := range fixed {
		disks = append(disks, fields.DiskText(disk))
	}
	return "", diskError(fmt.Sprintf("it has the fixed disks %s; %s", strings.Join(disks, " and "), advice))
}

// facts are a template's .Hardware.Facts.
type facts[Text freeText] struct {
	CPUModel                         Text
	CPUSockets, CPUCores, CPUThreads int
	MemoryBytes                      int64
	Disks                            []disk[Text]
	GPUs                             []gpu[Text]
	NICs                             []nic
	BMCAddress                       string
}

type disk[Text freeText] struct {
	Path, Model, Serial   Text
	SizeBytes             int64
	Rotational, Removable bool
}

type gpu[Text freeText] struct {
	PCIID string
	Model Text
}

type nic struct {
	Name, MAC, Link string
	SpeedMbps       int
}

func newFacts[Text freeText](m Machine) facts[Text] {
	in := m.record.GetHardware().GetFacts()
	f := facts[Text]{
		CPUModel: Text(in.GetCpuModel()), CPUSockets: int(in.GetCpuSockets()), CPUCores: int(in.GetCpuCores()),
		CPUThreads: int(in.GetCpuThreads()), MemoryBytes: in.GetMemoryBytes(), BMCAddress: in.GetBmcAddress(),
	}
	for _, d := range in.GetDisks() {
		f.Disks = append(f.Disks, disk[Text]{Text(fields.DiskPath(d)), Text(d.Model), Text(d.Serial), d.SizeBytes, d.Rotational, d.Removable})
	}
	for _, g := range in.GetGpus() {
		f.GPUs = append(f.GPUs, gpu[Text]{g.PciId, Text(g.Model)})
	}
	for _, n := range in.GetNics() {
		f.NICs = append(f.NICs, nic{n.Name, n.Mac, n.Link, int(n.SpeedMbps)})
	}
	return f
}
