package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/client"
)

// The files in a data directory.
const (
	databaseFile   = "muster.db"
	clientFile     = "client.yaml"
	caFile         = "ca.crt"
	adminTokenFile = "admin.token"
)

const noAdminTokenCure = "copy admin.token from the daemon that made it, or replace it with muster token reset-admin"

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

func (d dataDir) has(file string) bool {
	_, err := os.Stat(d.path(file))
	return err == nil
}

// announce leaves what the CLI on this machine needs to reach the daemon. Only the
// loss of a new secret is an error: a daemon on a full disk can still serve reads.
func (d dataDir) announce(local client.Config, log *slog.Logger) error {
	var problem error
	switch {
	case local.Token != "" && !d.holds(adminTokenFile, []byte(local.Token+"\n")):
		if err := d.saveAdminToken(local.Token); err != nil {
			return err
		}
		log.Info("saved the admin token", "file", d.path(adminTokenFile))
	case !local.Plaintext && !d.has(adminTokenFile):
		log.Warn("the CLI on this machine has no token: "+noAdminTokenCure, "file", d.path(adminTokenFile))
	}
	if !local.Plaintext {
		if old, err := os.ReadFile(d.path(caFile)); err == nil && string(old) != local.CA {
			log.Error("this store has another CA than the last one here, so existing clients will not trust the daemon; "+
				"if that is a surprise, check --data-dir and --etcd-prefix, or restore a backup into a new store", "file", d.path(caFile))
			problem = d.setAside(caFile)
		}
		problem = errors.Join(problem, d.update(caFile, []byte(local.CA), 0o644))
		local.CA, local.CAFile, local.Token, local.TokenFile = "", caFile, "", adminTokenFile
	}
	settings, err := yaml.Marshal(local)
	if err := errors.Join(problem, err, d.update(clientFile, settings, 0o600)); err != nil {
		log.Warn("the CLI on this machine will need connection flags", "error", err)
	}
	return nil
}

// saveBackup keeps the backup that is taken before a migration. It is named after its
// content, so a start that is repeated makes no second copy, and replaces no other backup.
func (d dataDir) saveBackup(format uint64, file []byte) (path string, err error) {
	sum := sha256.Sum256(file)
	path = d.path(fmt.Sprintf("format%d-%x.backup", format, sum[:4]))
	return path, writeFile(path, file, 0o600)
}

// adminToken returns "" if there is none to read.
func (d dataDir) adminToken() string {
	data, _ := os.ReadFile(d.path(adminTokenFile))
	return string(bytes.TrimSpace(data))
}

// saveAdminToken keeps the one before, which may be the only way into a backup.
func (d dataDir) saveAdminToken(secret string) error {
	if err := errors.Join(d.setAside(adminTokenFile), writeFile(d.path(adminTokenFile), []byte(secret+"\n"), 0o600)); err != nil {
		return fmt.Errorf("save the new admin token: %w; mend that, and run muster token reset-admin", err)
	}
	return nil
}

func (d dataDir) setAside(file string) error {
	if !d.has(file) {
		return nil
	}
	return os.Rename(d.path(file), d.path(file)+time.Now().UTC().Format(".before-20060102T150405.000Z"))
}

func (d dataDir) holds(file string, data []byte) bool {
	current, err := os.ReadFile(d.path(file))
	return err == nil && bytes.Equal(current, data)
}

func (d dataDir) update(file string, data []byte, mode os.FileMode) error {
	if d.holds(file, data) {
		return nil
	}
	return writeFile(d.path(file), data, mode)
}

// writeFile replaces a file at once and durably, so that no reader or crash leaves a part of it.
func writeFile(path string, data []byte, mode os.FileMode) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
