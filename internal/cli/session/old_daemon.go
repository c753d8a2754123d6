package session

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// IsOldDaemon reports whether the daemon is of the first release, which has no change log, reports or search.
// It is false for a daemon that does not answer: the command's next call reports that.
func (s *Session) IsOldDaemon(ctx context.Context) bool {
	if s.DaemonIsOld == nil {
		_, err := s.GetVersion(ctx, new(musterv1.GetVersionRequest))
		s.DaemonIsOld = new(status.Code(err) == codes.Unimplemented)
	}
	return *s.DaemonIsOld
}

func (s *Session) TooOldError() error {
	return fmt.Errorf("the daemon at %s is too old for this command; upgrade it", s.DaemonAddress)
}

// CheckFieldFlags fails if a flag of add or set is for a field that the daemon does not know.
func (s *Session) CheckFieldFlags(ctx context.Context, flags *pflag.FlagSet) error {
	for _, f := range importer.LaterFields {
		if flags.Changed(f.Flag) && s.IsOldDaemon(ctx) {
			return fmt.Errorf("the daemon at %s is too old to store %s; upgrade it, or leave out --%s",
				s.DaemonAddress, f.Column, f.Flag)
		}
	}
	s.warnIfNoSuchPool(ctx, flags.Lookup("pool").Value.String())
	return nil
}

// DropUnsendableFields clears the fields that an old daemon does not know, since it would refuse the whole import.
func (s *Session) DropUnsendableFields(ctx context.Context, rows []*musterv1.ImportRow) {
	dropped := map[string]bool{}
	for _, row := range rows {
		// These are output only, and come with the output of list and get.
		row.Instance.Node, row.Instance.PoolStatus, row.Instance.Warning = nil, nil, nil
		for _, f := range importer.LaterFields {
			if f.Cell(row.Instance) != "" && s.IsOldDaemon(ctx) {
				_ = f.SetFlag(row.Instance, "") // every field takes an empty value
				dropped[f.Column] = true
			}
		}
	}
	if len(dropped) > 0 {
		s.Note("warning: the daemon is too old to store these fields, so they are left out: " +
			strings.Join(slices.Sorted(maps.Keys(dropped)), ", "))
	}
}

// warnIfNoSuchPool is for the pool of a record, which may be made later, and so is not refused.
func (s *Session) warnIfNoSuchPool(ctx context.Context, name string) {
	if name == "" {
		return
	}
	if _, err := s.GetMachinePool(ctx, &musterv1.GetMachinePoolRequest{Ref: name}); status.Code(err) == codes.NotFound {
		s.NoteAtEnd("warning: " + status.Convert(err).Message())
	}
}
