package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write keeps the old file until the new one is complete. The library does not support Windows, where a rename
// is not promised to be atomic, and where the mode means little.
func Write(path string, data []byte, _ os.FileMode) error {
	pending, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(pending.Name())
	_, err = pending.Write(data)
	if err := errors.Join(err, pending.Sync(), pending.Close()); err != nil {
		return err
	}
	return os.Rename(pending.Name(), path)
}
