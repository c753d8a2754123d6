package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

// The files in a data directory.
const (
	databaseFile = "muster.db"
	clientFile   = "client.yaml"
)

// systemDataDir is where a daemon that runs as a service keeps its data.
const systemDataDir = "/var/lib/muster"

type dataDir string

// makeDataDir creates the directory if need be. An empty path means the default.
func makeDataDir(path string) (dataDir, error) {
	var err error
	if path == "" {
		path, err = defaultDataDir()
	}
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("data directory: %w", err)
	}
	return dataDir(path), nil
}

func (d dataDir) path(file string) string { return filepath.Join(string(d), file) }

func (d dataDir) openStore() (store.Store, error) {
	st, err := bolt.Open(d.path(databaseFile))
	switch {
	case errors.Is(err, bolt.ErrLocked):
		return nil, fmt.Errorf("%w; stop the daemon that uses it, or give another --data-dir", err)
	case errors.Is(err, bolt.ErrDamaged):
		return nil, fmt.Errorf("%w; the file was left as it is: move it aside, and restore a backup", err)
	case err != nil:
		return nil, err
	}
	return st, nil
}

// writeClientConfig tells the CLI on this machine how to reach the daemon.
func (d dataDir) writeClientConfig(grpcAddr net.Addr) error {
	data, err := yaml.Marshal(client.Config{Servers: []string{grpcAddr.String()}, Plaintext: true})
	if err != nil {
		return err
	}
	return writeFile(d.path(clientFile), data, 0o600)
}

// writeFile replaces a file at once, so that no reader sees a part of it.
func writeFile(path string, data []byte, mode os.FileMode) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
