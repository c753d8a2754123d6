package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const formatPEM format = "pem"

func caCommand() *cobra.Command {
	group := commandGroup("ca", "List and rotate the daemon's own CA",
		caListCommand(), caAddCommand(), caPromoteCommand(), caDropCommand())
	group.Long = `List and rotate the daemon's own CA.

A rotation has four steps. From the first to the last, clients may trust either CA.

  1. muster ca add
  2. muster ca list -o pem > new-ca.crt, and give that file or its hash to every client
  3. muster ca promote
  4. muster ca drop`
	return group
}

func caListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the CAs, newest first; -o pem prints the newest one's certificate, for clients",
		Args:    settings.Arguments(0, 0),
	}
	addOutputFlag(cmd.Flags(), formatTable, formatPEM, formatJSON, formatYAML)
	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		list, err := s.ListAuthorities(ctx, new(musterv1.ListAuthoritiesRequest))
		switch {
		case err != nil:
			return err
		case s.forPrograms():
			return s.printMessage(list)
		case len(list.Authorities) == 0:
			return errors.New("there is no CA; a daemon makes one when it starts without --dev")
		case s.format == formatPEM:
			_, err = fmt.Fprint(s.out, list.Authorities[0].Certificate)
			return err
		}
		rows := [][]string{{"NAME", "STATE", "EXPIRES", "AGE", "HASH"}}
		for _, ca := range list.Authorities {
			rows = append(rows, []string{ca.Name, enumText(ca.State), timeText(ca.ExpireTime), age(ca.CreateTime.AsTime()), ca.Hash})
		}
		return s.printTable(rows)
	})
}

func caAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add",
		Short: "Begin a rotation: make a new CA, which clients can trust from now on",
		Args:  settings.Arguments(0, 0),
	}
	dryRun := addDryRunFlag(cmd.Flags())
	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		ca, err := s.AddAuthority(ctx, &musterv1.AddAuthorityRequest{ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		if *dryRun && !s.forPrograms() { // the CA has no name
			return s.printLines("authority added (dry run)")
		}
		if !*dryRun {
			s.noteAtEnd("Give every client its certificate (muster ca list -o pem) or its hash, "+ca.Hash,
				"Then run: muster ca promote")
		}
		return s.printOutcome("authority", ca, "added", *dryRun)
	})
}

func caPromoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote",
		Short: "Make the added CA the current one; clients can still trust either",
		Args:  settings.Arguments(0, 0),
	}
	dryRun := addDryRunFlag(cmd.Flags())
	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		ca, err := s.PromoteAuthority(ctx, &musterv1.PromoteAuthorityRequest{ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		if !*dryRun {
			s.noteAtEnd("Once every client has the new CA, run: muster ca drop")
		}
		return s.printOutcome("authority", ca, "promoted", *dryRun)
	})
}

func caDropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drop [NAME]",
		Short: "End a rotation: delete the previous CA",
		Long: `End a rotation: delete the previous CA. This cannot be undone, and a client that
trusts only that CA can no longer connect.

To give up a rotation before muster ca promote, name the CA that was added.`,
		Args: settings.Arguments(0, 1),
	}
	dryRun := addDryRunFlag(cmd.Flags())
	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		ca, err := s.DropAuthority(ctx, &musterv1.DropAuthorityRequest{Name: strings.Join(args, ""), ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		if !*dryRun {
			s.noteAtEnd("A client that trusts only this CA fails when it next connects. " +
				"Take a new backup, because an earlier one would bring this CA back.")
		}
		return s.printOutcome("authority", ca, "dropped", *dryRun)
	})
}
