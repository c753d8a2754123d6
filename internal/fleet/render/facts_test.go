package render

import (
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestDiskIsTheChosenOrTheOnlyFixedOne(t *testing.T) {
	type disks = []*musterv1.HardwareFacts_Disk
	virtio := &musterv1.HardwareFacts_Disk{Name: "vda", SizeBytes: 8e9}
	ssd := &musterv1.HardwareFacts_Disk{Name: "sdb", Id: "wwn-0x5002", SizeBytes: 480e9, Model: "MZ7"}
	stick := &musterv1.HardwareFacts_Disk{Name: "sda", Removable: true}
	for _, c := range []struct {
		promise, variable string
		disks             disks
		want              string
	}{
		{"the variable wins", "/dev/md/root", disks{ssd}, "disk=/dev/md/root"},
		{"a stable path is preferred", "", disks{ssd, stick}, "disk=/dev/disk/by-id/wwn-0x5002"},
		{"the kernel's name will do", "", disks{virtio}, "disk=/dev/vda"},
		{"but not beside a stick", "", disks{{Name: "sdb"}, stick}, "has no name that lasts"},
		{"none of two is guessed", "", disks{virtio, ssd, stick},
			"/dev/vda (8 GB) and /dev/disk/by-id/wwn-0x5002 (sdb, 480 GB, MZ7); choose the disk to erase with muster set n1 --variable disk=PATH"},
		{"a disk without a name counts", "", disks{{}, ssd}, "a disk without a name"},
		{"and is not used", "", disks{{}}, "choose the disk"},
		{"a stick is not erased", "", disks{stick}, "no fixed disk"},
		{"a machine may have said nothing", "", nil, "has not reported its disks"},
	} {
		m := machineWith()
		m.record.Variables["disk"] = c.variable
		if c.disks != nil {
			m.record.Hardware.Facts = &musterv1.HardwareFacts{Disks: c.disks}
		}
		got, err := m.Template(IPXE, "disk={{ .Disk }}")
		if err != nil {
			got = err.Error()
		}
		if wantsDisk := strings.HasPrefix(c.want, "disk="); wantsDisk && got != c.want || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.promise, got, c.want)
		}
	}
	if got, err := NewMachine(nil, nil).Template(IPXE, "{{ .Disk }}"); err == nil {
		t.Errorf("an unknown machine has the disk %s", got)
	}
}

func TestFactsAreQuotedAsFreeText(t *testing.T) {
	m := machineWith()
	m.record.Variables["url"] = "http://a/b=c,d e&f"
	m.record.Hardware.Facts = &musterv1.HardwareFacts{
		CpuModel: "a: $(b)", MemoryBytes: 2 << 30, Disks: []*musterv1.HardwareFacts_Disk{{Name: "sda", Model: "x #y"}},
	}
	for _, c := range [][3]string{
		{"user-data", `{{ .Hardware.Facts.CPUModel }}`, `"a\u003a \u0024\u0028b\u0029"`},
		{"user-data", `{{ range .Hardware.Facts.Disks }}{{ .Path }} {{ .Model }}{{ end }}`, `"/dev/sda" "x \u0023y"`},
		{"user-data", `{{ gt .Hardware.Facts.MemoryBytes 1000 }} {{ len .Hardware.Facts.GPUs }}`, `true 0`},
		{IPXE, `{{ .Hardware.Facts.CPUModel }}`, `a:%20%24%28b%29`},
		{IPXE, `{{ .Variables.url }} {{ shell .Variables.disk }}`, `http://a/b=c,d%20e%26f /dev/sdb`},
		{IPXE, `{{ urlquery .Variables.disk }}`, `%2Fdev%2Fsdb`},
	} {
		if got, err := m.Template(c[0], c[1]); err != nil || got != c[2] {
			t.Errorf("%s: got %s (%v), want %s", c[1], got, err, c[2])
		}
	}
}
