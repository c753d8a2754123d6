package session

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/metadata"

	"github.com/muster-ccm/muster/internal/api/changeid"
)

// runAsOneChange calls run with a context whose writes all have one change id, and the command's --reason.
func (s *Session) runAsOneChange(cmd *cobra.Command, run func(context.Context) error) error {
	if flag := cmd.Flag("reason"); flag != nil {
		s.Reason = strings.TrimSpace(flag.Value.String())
	}
	if err := changeid.CheckReason(s.Reason); err != nil {
		return fmt.Errorf("--reason: %w", err)
	}
	err := run(s.StartChange(cmd.Context()))
	if err == nil && s.Reason != "" && s.IsOldDaemon(cmd.Context()) {
		s.NoteAtEnd("warning: the daemon is too old to keep the reason; upgrade it")
	}
	return err
}

// StartChange returns a context whose writes are a new change.
func (s *Session) StartChange(ctx context.Context) context.Context {
	s.changeID = changeid.New()
	return changeid.Outgoing(metadata.NewOutgoingContext(ctx, nil), s.changeID, s.Reason)
}
