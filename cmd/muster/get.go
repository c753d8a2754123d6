package main

import (
	"context"

	"github.com/spf13/cobra"
)

func getCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:     "get NAME|ID...",
		Short:   "Show machines; -o yaml shows every field",
		Example: "  muster get r12-n07 -o yaml",
		Args:    arguments(1, -1),
	}, func(ctx context.Context, s *session, refs []string) error {
		all, err := s.targets(ctx, refs, nil)
		if err != nil {
			return err
		}
		return s.instances(all, len(refs) == 1)
	})
}
