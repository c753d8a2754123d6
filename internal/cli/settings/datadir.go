package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The files that a daemon leaves in its data directory for the CLI on the same machine.
const (
	ClientFile     = "client.yaml"
	AdminTokenFile = "admin.token"
)

// NoAdminTokenAdvice says what to do when AdminTokenFile is missing.
const NoAdminTokenAdvice = "copy admin.token from the daemon that made it, or replace it with muster token reset-admin"

// systemDataDir is where a daemon that runs as a service keeps its data.
const systemDataDir = "/var/lib/muster"

// DefaultDataDir returns the data directory to use without --data-dir.
func DefaultDataDir() (string, error) {
	home, err := os.UserHomeDir()
	if os.Getenv("XDG_DATA_HOME") == "" && err != nil {
		return "", fmt.Errorf("%w; give --data-dir", err)
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "muster"), nil
}

// FindClientFile returns the file that a daemon on this machine left, if any.
func FindClientFile(dir string) (string, error) {
	if dir != "" {
		file := filepath.Join(dir, ClientFile)
		if _, err := os.Stat(file); err != nil {
			return "", fmt.Errorf("%w; has a daemon run on that data directory?", err)
		}
		return file, nil
	}
	dirs := []string{systemDataDir}
	if own, err := DefaultDataDir(); err == nil {
		dirs = []string{own, systemDataDir}
	}
	for _, dir := range dirs {
		file := filepath.Join(dir, ClientFile)
		_, err := os.Stat(file)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, fs.ErrPermission) {
			return "", fmt.Errorf("%w; run as the daemon's user, or give --config or --servers", err)
		}
	}
	return "", nil
}
