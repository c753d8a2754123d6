package bolt

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// releasePages tells the kernel that the file's mapped pages are not needed again soon. They then stay only in its cache,
// and no longer count as the process's own memory. Another reader may go on using them.
func releasePages(tx *bbolt.Tx) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED) // it is only advice
}
