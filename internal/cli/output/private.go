package output

import (
	"fmt"
	"os"
	"runtime"
)

// MakePrivate gives standard output the mode 0600, if it is a file that other users may open. Call it before fetching a
// secret to print, because a new one cannot be fetched again.
func (p Printer) MakePrivate() error {
	file, isFile := p.Exact.(*os.File)
	if !isFile || runtime.GOOS == "windows" { // a file has no such mode there
		return nil
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o077 != 0 {
		err = file.Chmod(0o600)
	}
	if err != nil {
		return fmt.Errorf("the output may hold a secret, and other users could read its file (%w); run umask 077, and use a new file", err)
	}
	return nil
}
