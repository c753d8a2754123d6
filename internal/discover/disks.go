package discover

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/jaypipes/ghw"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (h host) disks() (disks []*musterv1.HardwareFacts_Disk) {
	block, err := ghw.Block(h.options())
	if err != nil {
		return nil
	}
	ids := h.diskIDs()
	for _, d := range block.Disks {
		// Loop, zram, RAID and mapped devices have no device behind them. A hidden one is a path to an NVMe disk.
		if !h.has("block", d.Name, "device") || h.number("block", d.Name, "hidden") == 1 {
			continue
		}
		place, _ := os.Readlink(filepath.Join(h.sysfs, "block", d.Name))
		isMedium := d.DriveType == ghw.DriveTypeODD || d.DriveType == ghw.DriveTypeFDD
		disks = append(disks, &musterv1.HardwareFacts_Disk{
			Name: plain(d.Name), Id: ids[d.Name], SizeBytes: int64(d.SizeBytes),
			Model: known(strings.ReplaceAll(d.Model, "_", " ")), Serial: known(d.SerialNumber), // udev writes a space as _
			Rotational: d.DriveType == ghw.DriveTypeHDD,
			Removable:  d.IsRemovable || isMedium || strings.Contains(place, "/usb") || h.number("block", d.Name, "ro") == 1,
		})
	}
	return disks
}

// idPrefixes begin the names that udev's own rules give a disk, best first. Other names in /dev/disk/by-id come from
// packages that an installer may lack, or from the disk's content, which it erases.
var idPrefixes = []string{"wwn-", "nvme-eui.", "nvme-", "ata-", "virtio-", "mmc-", "scsi-3", "scsi-2", "scsi-0", "usb-"}

// plainID matches a name that stays as it is on a kernel line.
var plainID = regexp.MustCompile(`^[\w.:=,@-]{1,128}$`)

// diskIDs returns each disk's best name in /dev/disk/by-id.
func (h host) diskIDs() map[string]string {
	dir := h.beside("dev/disk/by-id")
	entries, _ := os.ReadDir(dir) // without udev, there are none
	ids := map[string]string{}
	for _, prefix := range idPrefixes {
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), prefix) || !plainID.MatchString(entry.Name()) {
				continue
			}
			target, err := os.Readlink(filepath.Join(dir, entry.Name()))
			if disk := filepath.Base(target); err == nil && ids[disk] == "" {
				ids[disk] = entry.Name()
			}
		}
	}
	return ids
}
