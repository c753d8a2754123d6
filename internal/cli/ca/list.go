package ca

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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
