// Package ca has the commands that list and rotate the daemon's own CA.
package ca

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster ca.
func Command() *cobra.Command {
	group := session.Group("ca", "List and rotate the daemon's own CA",
		listCommand(), addCommand(), promoteCommand(), dropCommand())
	group.Long = `List and rotate the daemon's own CA.

A rotation has four steps. From the first to the last, clients may trust either CA.

  1. muster ca add
  2. muster ca list -o pem > new-ca.crt, and give that file or its hash to every client
  3. muster ca promote
  4. muster ca drop`
	return group
}

const formatPEM output.Format = "pem"

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the CAs, newest first; -o pem prints the newest one's certificate, for clients",
	}
	output.AddFlag(cmd.Flags(), output.Table, formatPEM, output.JSON, output.YAML)
	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		list, err := s.ListAuthorities(ctx, new(musterv1.ListAuthoritiesRequest))
		switch {
		case err != nil:
			return err
		case s.ForPrograms():
			return s.PrintMessage(list)
		case len(list.Authorities) == 0:
			return errors.New("there is no CA; a daemon makes one when it starts without --dev")
		case s.Format == formatPEM:
			_, err = fmt.Fprint(s.Out, list.Authorities[0].Certificate)
			return err
		}
		rows := [][]string{{"NAME", "STATE", "EXPIRES", "AGE", "HASH"}}
		for _, ca := range list.Authorities {
			rows = append(rows, []string{ca.Name, output.EnumText(ca.State), output.TimeText(ca.ExpireTime), output.Age(ca.CreateTime.AsTime()), ca.Hash})
		}
		return s.PrintTable(rows)
	})
}

func addCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add",
		Short: "Begin a rotation: make a new CA, which clients can trust from now on",
	}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		ca, err := s.AddAuthority(ctx, &musterv1.AddAuthorityRequest{ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		if *dryRun && !s.ForPrograms() { // the CA has no name
			return s.PrintLines("authority added (dry run)")
		}
		if !*dryRun {
			s.NoteAtEnd("Give every client its certificate (muster ca list -o pem) or its hash, "+ca.Hash,
				"Then run: muster ca promote")
		}
		return s.PrintOutcome("authority", ca, "added", *dryRun)
	})
}

func promoteCommand() *cobra.Command {
	const short = "Make the added CA the current one; clients can still trust either"
	return resource.Action("promote", short, "authority", "promoted",
		func(ctx context.Context, s *session.Session, _ string, dryRun bool) (*musterv1.Authority, error) {
			ca, err := s.PromoteAuthority(ctx, &musterv1.PromoteAuthorityRequest{ValidateOnly: dryRun})
			if err == nil && !dryRun {
				s.NoteAtEnd("Once every client has the new CA, run: muster ca drop")
			}
			return ca, err
		})
}

func dropCommand() *cobra.Command {
	cmd := resource.Action("drop [NAME]", "End a rotation: delete the previous CA", "authority", "dropped",
		func(ctx context.Context, s *session.Session, name string, dryRun bool) (*musterv1.Authority, error) {
			ca, err := s.DropAuthority(ctx, &musterv1.DropAuthorityRequest{Name: name, ValidateOnly: dryRun})
			if err == nil && !dryRun {
				s.NoteAtEnd("A client that trusts only this CA fails when it next connects. " +
					"Take a new backup, because an earlier one would bring this CA back.")
			}
			return ca, err
		})
	cmd.Long = `End a rotation: delete the previous CA. This cannot be undone, and a client that
trusts only that CA can no longer connect.

To give up a rotation before muster ca promote, name the CA that was added.`
	return cmd
}
