package daemon

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/text/atomicfile"
)

const (
	databaseFile = "muster.db"
	caFile       = "ca.crt"
)

type dataDir string

// makeDataDir creates the directory if need be. An empty path means the default.
func makeDataDir(path string) (dataDir, error) {
	var err error
	if path == "" {
		path, err = settings.DefaultDataDir()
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

// writeClientFiles writes what the CLI on this machine needs to reach the daemon. It fails only if a new admin token
// cannot be saved. Other failures are warnings, because a daemon on a full disk can still serve reads.
func (d dataDir) writeClientFiles(local client.Config, log *slog.Logger) error {
	var problem error
	switch {
	case local.Token != "" && !d.hasContent(settings.AdminTokenFile, []byte(local.Token+"\n")):
		if err := d.saveAdminToken(local.Token); err != nil {
			return err
		}
		log.Info("saved the admin token", "file", d.path(settings.AdminTokenFile))
	case !local.Plaintext && !d.has(settings.AdminTokenFile):
		log.Warn("the CLI on this machine has no token: "+settings.NoAdminTokenAdvice, "file", d.path(settings.AdminTokenFile))
	}
	if !local.Plaintext {
		old, err := os.ReadFile(d.path(caFile))
		if err == nil && !shareCertificate(old, local.CA) {
			log.Error("the store's CA differs from this file, so existing clients will not trust the daemon; "+
				"unless the CA was rotated meanwhile, check --data-dir and --etcd-prefix, or restore a backup into a new store",
				"file", d.path(caFile))
			problem = d.keepOld(caFile)
		}
		problem = errors.Join(problem, d.saveCA(local.CA))
		local.CA, local.CAFile, local.Token, local.TokenFile = "", caFile, "", settings.AdminTokenFile
	}
	content, err := yaml.Marshal(local)
	err = errors.Join(problem, err, d.writeIfChanged(settings.ClientFile, content, 0o600))
	if err != nil {
		log.Warn("the CLI on this machine will need connection flags", "error", err)
	}
	return nil
}

func (d dataDir) saveCA(ca string) error { return d.writeIfChanged(caFile, []byte(ca), 0o644) }

// shareCertificate reports whether two lists of certificates in PEM have one in common, as before and after a step of
// a rotation.
func shareCertificate(old []byte, current string) bool {
	for block, rest := pem.Decode(old); block != nil; block, rest = pem.Decode(rest) {
		if strings.Contains(current, string(pem.EncodeToMemory(block))) {
			return true
		}
	}
	return false
}

// followRotation saves an admin token's new secret, if the data directory has an earlier secret of that token.
func (d dataDir) followRotation(secret string, replaces func(string) bool, log *slog.Logger) {
	if !replaces(d.adminToken()) {
		return
	}
	file := d.path(settings.AdminTokenFile)
	if err := d.saveAdminToken(secret); err != nil {
		log.Error("the admin token was rotated, but its file was not updated; put the new secret in it",
			"file", file, "error", errors.Unwrap(err))
		return
	}
	log.Info("saved the admin token", "file", file)
}

// saveBackup keeps the backup that is taken before a migration. It is named after its
// content, so a start that is repeated makes no second copy, and replaces no other backup.
func (d dataDir) saveBackup(format uint64, file []byte) (path string, err error) {
	sum := sha256.Sum256(file)
	path = d.path(fmt.Sprintf("format%d-%x.backup", format, sum[:4]))
	return path, atomicfile.Write(path, file, 0o600)
}

// adminToken returns "" if there is none to read.
func (d dataDir) adminToken() string {
	data, _ := os.ReadFile(d.path(settings.AdminTokenFile))
	return string(bytes.TrimSpace(data))
}

// saveAdminToken keeps the previous token under another name. It may be the only one that works after a restore.
func (d dataDir) saveAdminToken(secret string) error {
	keepErr := d.keepOld(settings.AdminTokenFile)
	writeErr := atomicfile.Write(d.path(settings.AdminTokenFile), []byte(secret+"\n"), 0o600)
	if err := errors.Join(keepErr, writeErr); err != nil {
		return fmt.Errorf("save the new admin token: %w; fix that, and run muster token reset-admin", err)
	}
	return nil
}

// keepOld gives a file that is about to be replaced a second name. Where the file system has hard links, the file
// also stays in place, so that a command which starts meanwhile finds it.
func (d dataDir) keepOld(file string) error {
	kept := d.path(file) + time.Now().UTC().Format(".before-20060102T150405.000Z")
	if !d.has(file) || os.Link(d.path(file), kept) == nil {
		return nil
	}
	return os.Rename(d.path(file), kept)
}

func (d dataDir) hasContent(file string, data []byte) bool {
	current, err := os.ReadFile(d.path(file))
	return err == nil && bytes.Equal(current, data)
}

func (d dataDir) writeIfChanged(file string, data []byte, mode os.FileMode) error {
	if d.hasContent(file, data) {
		return nil
	}
	return atomicfile.Write(d.path(file), data, mode)
}

// prepareCommand is the chart's init container. A kubelet creates a hostPath directory that only root can
// write to, and the image has no chown program.
func prepareCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "prepare-data-dir DIRECTORY UID",
		Short:  "Give a data directory to the daemon's user",
		Hidden: true,
		Args:   settings.Arguments(2, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			uid, err := strconv.ParseUint(args[1], 10, 31)
			if err != nil {
				return fmt.Errorf("%q is not a numeric user id", args[1])
			}
			return dataDir(args[0]).chown(int(uid))
		},
	}
}

func (d dataDir) chown(uid int) error {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrPermission) {
		return nil // the daemon's user owns it already, or this process could not change its owner anyway
	}
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "lost+found" })
	// A mistyped path, such as /var/lib, must not get a new owner.
	isDatabase := func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), databaseFile) }
	if len(entries) > 0 && !slices.ContainsFunc(entries, isDatabase) {
		return fmt.Errorf("%s has files such as %s, but no %s; give the daemon a directory of its own",
			d, entries[0].Name(), databaseFile)
	}
	for _, entry := range entries { // root may have restored a backup here
		if err := os.Lchown(d.path(entry.Name()), uid, -1); err != nil {
			return err
		}
	}
	return os.Chown(string(d), uid, -1)
}
