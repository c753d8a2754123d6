package cli

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// isOldDaemon reports whether the daemon is of the first release, which has no change log, reports or search.
// It is false for a daemon that does not answer: the command's next call reports that.
func (s *session) isOldDaemon(ctx context.Context) bool {
	if s.daemonIsOld == nil {
		_, err := s.GetVersion(ctx, new(musterv1.GetVersionRequest))
		s.daemonIsOld = new(status.Code(err) == codes.Unimplemented)
	}
	return *s.daemonIsOld
}

func (s *session) tooOldError() error {
	return fmt.Errorf("the daemon at %s is too old for this command; upgrade it", s.daemonAddress)
}
