package discover

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/fleettest"
)

// hostWith makes a machine's files. A content that begins with "-> " makes a link.
func hostWith(t *testing.T, files map[string]string) host {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has sysfs")
	}
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		fleettest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			fleettest.Must(t, os.Symlink(target, path))
		} else {
			fleettest.Must(t, os.WriteFile(path, []byte(content+"\n"), 0o644))
		}
	}
	return host{filepath.Join(root, "sys")}
}

func TestAServersFacts(t *testing.T) {
	files := map[string]string{
		"proc/cpuinfo": "processor : 0\nmodel name : Big \xff CPU\n\nprocessor : 1\nmodel name : Big CPU\n",
		"proc/meminfo": "MemTotal: 1024 kB",
		"sys/devices/system/cpu/cpu0/topology/core_id": "0", "sys/devices/system/cpu/cpu1/topology/core_id": "0",
		"sys/bus/pci/devices/0000:03:00.0/modalias": "pci:v00001A03d00002000sv00001A03sd00002000bc03sc00i00",
		"sys/bus/pci/devices/0000:17:00.0/modalias": "pci:v000010DEd000020B5sv000010DEsd00001533bc03sc02i00",
		"sys/bus/pci/devices/0000:18:00.0/modalias": "pci:v00008086d00001572sv00008086sd00000000bc02sc00i00",
		"sys/class/net/eno1/speed":                  "25000",
		"run/udev/data/b8:0":                        "E:ID_MODEL=Big_Disk\nE:ID_SERIAL_SHORT=S1",
		"dev/disk/by-id/ata-Big_Disk_S1":            "-> ../../sda",
		"dev/disk/by-id/wwn-0x5002":                 "-> ../../sda",
		"dev/disk/by-id/wwn-0x5002-part1":           "-> ../../sda1",
		"dev/disk/by-id/lvm-pv-uuid-abc":            "-> ../../nvme0n1",
		`dev/disk/by-id/nvme-A\x20B`:                "-> ../../nvme0n1",
	}
	for name, c := range map[string]struct{ place, attributes string }{
		"sda":       {"pci0/ata1", "device=0 dev=8:0 size=2000 queue/rotational=1"},
		"sdb":       {"pci0/usb1/1-1", "device=0 removable=0"},
		"sdc":       {"pci0/ata2", "device=0 removable=1"},
		"sr0":       {"pci0/ata3", "device=0"},
		"nvme0n1":   {"virtual/nvme-subsystem", "device=0 hidden=0"},
		"nvme0c0n1": {"pci0/nvme", "device=0 hidden=1"},
		"vdb":       {"pci0/virtio2", "device=0 ro=1"},
		"loop0":     {"virtual", "size=8"},
		"zram0":     {"virtual", "size=8"},
		"dm-0":      {"virtual", "size=8"},
	} {
		dir := "devices/" + c.place + "/block/" + name
		files["sys/block/"+name] = "-> ../" + dir
		for attribute := range strings.FieldsSeq(c.attributes) {
			file, value, _ := strings.Cut(attribute, "=")
			files["sys/"+dir+"/"+file] = value
		}
	}
	got := hostWith(t, files).facts(t.Context(), []link{
		{name: "eno1", kind: "device", up: true, carrier: true, mac: net.HardwareAddr{0, 0, 0x5e, 0, 0x53, 1}},
		{name: "eno2", kind: "device", up: true},
		{name: "eno3", kind: "device"},
		{name: "cni0", kind: "bridge", up: true, carrier: true},
	})
	fleettest.Equal(t, got, `{'cpuModel':'Big  CPU','cpuSockets':1,'cpuCores':1,'cpuThreads':2,'memoryBytes':1048576,
		'disks':[{'name':'nvme0n1'},
			{'name':'sda','id':'wwn-0x5002','sizeBytes':1024000,'model':'Big Disk','serial':'S1','rotational':true},
			{'name':'sdb','removable':true},{'name':'sdc','removable':true},{'name':'sr0','removable':true},{'name':'vdb','removable':true}],
		'gpus':[{'pciId':'10de:20b5'}],
		'nics':[{'name':'eno1','mac':'00:00:5e:00:53:01','link':'up','speedMbps':25000},{'name':'eno2','link':'down'},{'name':'eno3'}]}`)
}

func TestWhatCannotBeReadIsLeftOut(t *testing.T) {
	fleettest.Equal(t, hostWith(t, nil).facts(t.Context(), nil), `{}`)
}
