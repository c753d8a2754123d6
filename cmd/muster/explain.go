package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain NODE",
		Short:   "Say which machine a Node would be, and why",
		Example: "  muster explain r12-n07.fra.example.com --cluster prod",
		Args:    arguments(1, 1),
	}
	req := new(musterv1.ResolveNodeRequest)
	cmd.Flags().StringVar(&req.Cluster, "cluster", "", "the Node's cluster")
	cmd.Flags().StringVar(&req.ProviderId, "provider-id", "", "the Node's providerID")
	cmd.Flags().StringVar(&req.SystemUuid, "uuid", "", "the Node's system UUID")
	cmd.Flags().StringSliceVar(&req.NodeIps, "node-ip", nil, "the kubelet's --node-ip")

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		req.Name = args[0]
		verdict, err := s.ResolveNode(ctx, req)
		if err != nil {
			return err
		}
		if s.forPrograms() {
			err = s.message(verdict)
		} else {
			_, err = fmt.Fprintf(s.out, "%s: %s\n", title(verdict.Outcome), verdict.Reason)
			for _, warning := range verdict.Warnings {
				fmt.Fprintln(s.notes, "warning:", warning)
			}
		}
		if err == nil && verdict.Outcome != musterv1.ResolveNodeResponse_MATCHED {
			err = errors.New("the Node would not be initialised")
		}
		return err
	})
}
