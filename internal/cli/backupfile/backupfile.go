// Package backupfile checks a backup file for the commands backup and restore. It is the only part of the client
// commands that knows how data is stored.
package backupfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/text/atomicfile"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/words"
	"github.com/muster-ccm/muster/store"
)

// MaxFormat is the latest format that this program can verify.
const MaxFormat = store.Format

// limit is far above any real store, since a backup that cannot be restored is lost.
var limit = bounded.Limit{Bytes: 64 << 30, Advice: "use another backup"}

// Read reads a backup and verifies it. If the input is not a backup, it reads only the first bytes.
func Read(input io.Reader) (*backup.Backup, error) {
	file, err := io.ReadAll(io.LimitReader(input, int64(len(backup.Magic))))
	if err == nil && string(file) == backup.Magic {
		file, err = limit.ReadRest(file, input)
	}
	if err != nil {
		return nil, err
	}
	return Verify(file)
}

// Verify checks that a daemon could load the backup.
func Verify(file []byte) (*backup.Backup, error) {
	return backup.Read(file, tables.Migrations, tables.All)
}

// Contents says what a backup holds, such as "12 records".
func Contents(b *backup.Backup) string {
	total := 0
	for _, count := range inventory.Count(b.Snapshot) {
		total += count
	}
	return words.Count(total, "record")
}

// Write saves a backup at a path that CheckReplaceable has allowed. The path "-" means stdout.
func Write(path string, stdout io.Writer, file []byte) error {
	if path != "-" {
		return atomicfile.Write(path, file, 0o600)
	}
	_, err := stdout.Write(file)
	return err
}

// CheckReplaceable refuses a path that holds something other than a backup, such as a database or a device.
func CheckReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case path == "-" || errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file; name one, or - for standard output", path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, int64(len(backup.Magic))))
	if string(start) != backup.Magic {
		return fmt.Errorf("%s exists, and is not a backup; choose another name", path)
	}
	return nil
}
