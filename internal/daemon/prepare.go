package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
)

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
