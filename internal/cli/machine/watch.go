package machine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// WatchCommand returns muster watch.
func WatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Show the current machines, and then changes as they happen",
	}
	cluster := cmd.Flags().String("cluster", "", "only the machines in this cluster, and those without a cluster")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		stream, err := s.WatchInstances(ctx, &musterv1.WatchInstancesRequest{Cluster: *cluster})
		table := watchTable{Printer: s.Printer, known: map[string]*musterv1.Instance{}}
		for err == nil {
			var event *musterv1.WatchInstancesResponse
			event, err = stream.Recv()
			if err != nil {
				break
			}
			if s.Format == output.YAML {
				fmt.Fprintln(s.Out, "---")
			}
			if s.ForPrograms() {
				err = s.PrintMessage(event)
			} else {
				err = table.add(event)
			}
		}
		if status.Code(err) == codes.Canceled {
			return nil // an interrupt is how a watch is meant to end
		}
		return err
	})
}

// A watchTable prints rows as they come. It holds the current records back until the event SYNCED,
// to learn how wide their names are.
type watchTable struct {
	output.Printer
	known   map[string]*musterv1.Instance
	waiting []*musterv1.WatchInstancesResponse
	width   int
}

func (t *watchTable) add(event *musterv1.WatchInstancesResponse) error {
	t.width = max(t.width, len(event.Instance.GetName()), 16)
	switch event.Type {
	case musterv1.WatchInstancesResponse_CURRENT:
		t.waiting = append(t.waiting, event)
		return nil
	case musterv1.WatchInstancesResponse_SYNCED:
		err := t.printRow("EVENT", "NAME", "STATE", "CHANGES")
		for _, current := range t.waiting {
			err = cmp.Or(err, t.printEvent(current))
		}
		t.waiting = nil
		return err
	default:
		return t.printEvent(event)
	}
}

func (t *watchTable) printEvent(event *musterv1.WatchInstancesResponse) error {
	in, changes := event.Instance, "<none>"
	if old := t.known[in.Id]; old != nil {
		changes = cmp.Or(output.ChangesText(fields.Diff(old, in)), changes)
	}
	t.known[in.Id] = in
	if event.Type == musterv1.WatchInstancesResponse_REMOVED {
		delete(t.known, in.Id)
	}
	return t.printRow(event.Type.String(), in.Name, output.EnumText(in.State), changes)
}

func (t *watchTable) printRow(event, name, state, changes string) error {
	_, err := fmt.Fprintf(t.Out, "%-8s   %-*s   %-7s   %s\n", event, t.width, name, state, changes)
	return err
}
