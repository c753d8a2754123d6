package power

import (
	"context"
	"time"
)

// SetWithOnLimit replaces context.WithTimeout for the last step of a cycle.
func (s *Service) SetWithOnLimit(with func(context.Context, time.Duration) (context.Context, context.CancelFunc)) {
	s.withOnLimit = with
}
