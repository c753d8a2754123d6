// Package bootid tells which machine a process runs on. Linux draws an id at each boot, and shows the same one to every
// process and container. A kubelet reports it as its Node's status.nodeInfo.bootID.
package bootid

import (
	"os"
	"strings"
)

// Read returns this machine's boot id. It is empty on other systems than Linux.
func Read() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
