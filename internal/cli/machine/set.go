package machine

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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
	b := NewBatch(cmd, BatchOptions{FirstRelease: true, undoable: true})
	b.Filters.AddWhereAndSelectorFlags(flags)

	edit := func(in *musterv1.Instance) ([]string, error) {
		paths, err := applyFieldFlags(flags, in)
		if flags.Changed("name") {
			in.Name = *name
			paths = append(paths, "name")
		}
		if len(paths) == 0 {
			err = errors.New("nothing to set; give a flag such as --zone, or see --help")
		}
		return paths, err
	}

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		// Check the flags before any record is fetched.
		if _, err := edit(new(musterv1.Instance)); err != nil {
			return err
		}
		if len(refs) == 0 && len(b.Filters) == 0 {
			return errors.New("name the machines, or pick them with --where or -l, " +
				"as in: muster set --where rack=r12 --zone fra-b")
		}
		if flags.Changed("name") && len(refs) != 1 {
			return errors.New("--name renames one machine; give exactly one NAME or ID")
		}
		if err := s.CheckFieldFlags(ctx, flags); err != nil {
			return err
		}
		if cluster := strings.ToLower(flags.Lookup("cluster").Value.String()); cluster != "" {
			b.check = func(_ context.Context, s *session.Session, targets []*musterv1.Instance) error {
				warnAbout(s, targets, func(in *musterv1.Instance) bool { return in.Node.GetReady() && in.Node.Cluster != cluster },
					"these have Ready Nodes in another cluster, which will stop following their records: %s; muster move refuses that")
				return nil
			}
		}
		return b.Run(ctx, s, refs, updating(ctx, s, "updated", edit))
	})
}

// updating returns the change that writes an edit, which returns the paths that it has set. The etag keeps an edit of
// the labels from undoing someone else's: if the record has changed meanwhile, it is read and edited again.
func updating(ctx context.Context, s *session.Session, outcome string, edit func(*musterv1.Instance) ([]string, error)) change {
	return func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
		for attempt := 1; ; attempt++ {
			in := proto.CloneOf(old)
			paths, err := edit(in)
			if err != nil {
				return nil, "", err
			}
			in, err = s.UpdateInstance(ctx, &musterv1.UpdateInstanceRequest{
				Ref: old.Id, Instance: in, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}, Etag: old.Etag, ValidateOnly: dryRun,
			})
			if status.Code(err) != codes.Aborted || attempt == resource.MaxAttempts {
				return in, outcomeOf(old, in, outcome), err
			}
			old, err = selection.Get(ctx, s, old.Id)
			if err != nil {
				return nil, "", err
			}
		}
	}
}
