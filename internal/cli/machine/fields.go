// Package machine has the commands that read and change machines' records.
package machine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// AddCommand returns muster add.
func AddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Register a machine",
		Example: `  muster add r12-n07 --ip 192.0.2.7 --zone fra-a
  muster add r12-n08 --ip 192.0.2.8,2001:db8::8 --label example.com/gpu=a100 --taint dedicated=ml:NoSchedule`,
	}
	addFieldFlags(cmd.Flags())
	id := cmd.Flags().String("id", "", "a permanent id, such as an asset tag (default: generated)")
	ipFrom := addIPFromFlag(cmd.Flags(), "give the machine a free address of this `subnet`")
	force := cmd.Flags().Bool("force", false, "give the machine its address even if that may be in use")
	dryRun := session.AddDryRunFlag(cmd.Flags())
	settings.RefuseEmpty(cmd.Flags(), "give an address, or leave the flag out", "ip")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		in := &musterv1.Instance{Name: args[0], Id: *id}
		if _, err := readFieldFlags(cmd.Flags(), in); err != nil {
			return err
		}
		req := &musterv1.CreateInstanceRequest{Instance: in, IpFrom: *ipFrom, Force: *force, ValidateOnly: *dryRun}
		in, err := s.CreateInstance(ctx, req)
		if err != nil {
			return err
		}
		s.NoteWarning(in)
		s.WarnAtEnd(in.Warnings...)
		if len(*ipFrom) > 0 {
			s.NoteAtEnd("  " + in.Name + ": " + strings.Join(fields.Addresses(in, "InternalIP"), ", "))
		}
		return s.PrintOutcome("instance", in, "created", *dryRun)
	})
}

func addIPFromFlag(flags *pflag.FlagSet, usage string) *[]string {
	subnets := flags.StringSlice("ip-from", nil, usage)
	settings.RefuseEmpty(flags, "name a subnet, or leave the flag out", "ip-from")
	return subnets
}

// SetCommand returns muster set.
func SetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME|ID...",
		Short: "Change machines' records",
		Long: `Labels, taints and variables are edited one by one. Any other flag replaces its field, and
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

// addFieldFlags adds the flags with which add and set give values to a record's fields.
func addFieldFlags(flags *pflag.FlagSet) {
	for _, f := range fields.All {
		switch {
		case f.Flag == "":
		case f.IsList():
			flags.StringSlice(f.Flag, nil, f.Usage)
		case f.IsRepeatable(): // a value may have commas
			flags.StringArray(f.Flag, nil, f.Usage)
		default:
			flags.String(f.Flag, "", f.Usage)
		}
	}
}

// readFieldFlags puts the values of those flags into a record, and returns the fields and keys that they clear.
func readFieldFlags(flags *pflag.FlagSet, in *musterv1.Instance) (toClear []string, _ error) {
	var problems []error
	for _, f := range fields.All {
		if !flags.Changed(f.Flag) {
			continue
		}
		value := flags.Lookup(f.Flag).Value
		values := []string{value.String()}
		if list, ok := value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		cleared, err := f.ReadFlag(in, values...)
		toClear = append(toClear, cleared...)
		if err != nil {
			problems = append(problems, fmt.Errorf("--%s: %w", f.Flag, err))
		}
	}
	return toClear, errors.Join(problems...)
}
