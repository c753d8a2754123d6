package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"
)

// A Release is an earlier muster, built from the repository's history.
type Release struct {
	Source       string // the directory of its source tree
	Muster, Shim string // its programs
}

// BuildRelease builds the programs of a commit, unless they are in the cache.
func BuildRelease(commit string) (Release, error) {
	dir := filepath.Join(Root(), ".cache", "released", commit)
	release := Release{
		Source: filepath.Join(dir, "source"),
		Muster: filepath.Join(dir, "bin", "muster"),
		Shim:   filepath.Join(dir, "bin", "muster-ccm"),
	}
	lock := flock.New(dir + ".lock")
	if err := errors.Join(os.MkdirAll(release.Source, 0o755), lock.Lock()); err != nil {
		return release, err
	}
	defer lock.Close()
	built := filepath.Join(dir, "built")
	if _, err := os.Stat(built); err == nil {
		return release, nil
	}

	if err := run(Root(), "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		return release, fmt.Errorf("the released commit %s %w; clone the repository with its whole history",
			commit, ErrMissing)
	}
	archive := filepath.Join(dir, "source.tar")
	for _, command := range [][]string{
		{"git", "-C", Root(), "archive", "--output", archive, commit},
		{"tar", "-xf", archive},
		{"go", "build", "-buildvcs=false", "-o", filepath.Dir(release.Muster) + "/", "./cmd/..."},
	} {
		if err := run(release.Source, command...); err != nil {
			return release, err
		}
	}
	return release, os.WriteFile(built, nil, 0o600)
}

func run(dir string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
