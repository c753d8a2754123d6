package machine

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// SetCommand returns muster set.
func SetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME|ID...",
		Short: "Change machines' records",
		Long: `Change machines' records.

Labels, taints and variables are edited one by one. Any other flag replaces its field, and
an empty value clears it. Here a flag such as --zone gives a new value, so
write list's filters with --where.`,
		Example: `  muster set r12-n07 --zone fra-b --label example.com/gpu=h100 --taint dedicated-
  muster set --where zone=fra-a,rack=r12 --zone fra-b --dry-run`,
	}
	flags := cmd.Flags()
	addFieldFlags(flags)
	name := flags.String("name", "", "a new name for the record; its Node is not affected")
	e := newEdit(cmd)
	e.AddForceFlag("make the change even if it takes a running machine from its cluster or its Node")
	e.filters.AddWhereAndSelectorFlags(flags)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		set := &musterv1.Instance{Name: *name}
		toClear, err := readFieldFlags(flags, set)
		switch {
		case err != nil:
			return err
		case flags.Changed("name") && (len(refs) != 1 || *name == ""):
			return errors.New("--name renames one machine; give the new name, and exactly one NAME or ID")
		case len(toClear) == 0 && proto.Size(set) == 0:
			return errors.New("nothing to set; give a flag such as --zone, or see --help")
		case len(refs) == 0 && len(e.filters) == 0:
			return errors.New("name the machines, or pick them with --where or -l, " +
				"as in: muster set --where rack=r12 --zone fra-b")
		}
		action := &musterv1.EditInstancesRequest_Set{Set: set}
		return e.run(ctx, s, refs, &musterv1.EditInstancesRequest{Action: action, Clear: toClear}, "updated")
	})
}
