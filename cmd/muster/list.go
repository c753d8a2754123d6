package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List machines, other than retired ones unless asked",
		Example: `  muster list --zone fra-a -l example.com/gpu
  muster list --state all -o wide`,
		Args: arguments(0, 0),
	}
	f := filters{}
	f.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		all, err := s.list(ctx, f)
		if err != nil {
			return err
		}
		if len(all) == 0 && !s.forPrograms() {
			fmt.Fprintln(s.notes, "No instances found.")
		}
		return s.instances(all, false)
	})
}
