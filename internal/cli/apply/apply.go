// Package apply has the commands that compare the inventory with manifests, and make it agree: diff and apply.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/write"
	"github.com/muster-ccm/muster/internal/manifest"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An input is the manifests that a command is given, and the request that it makes of them.
type input struct {
	cmd       *cobra.Command
	paths     []string
	req       *musterv1.ApplyRequest
	documents []*manifest.Document
}

func addInputFlags(cmd *cobra.Command) *input {
	in, flags := &input{cmd: cmd, req: &musterv1.ApplyRequest{AlwaysReport: true}}, cmd.Flags()
	flags.StringArrayVarP(&in.paths, "filename", "f", nil, "a `path` with manifests: a file, a directory with all below it, or - for standard input")
	flags.StringVar(&in.req.Source, "source", "git", "the `name` under which the resources remember these manifests")
	flags.BoolVar(&in.req.Prune, "prune", false, "retire the source's machines, and delete its other resources, that are in no file")
	return in
}

// command lets more paths follow one -f, as a shell's pattern gives them.
func (in *input) command(run session.Run) *cobra.Command {
	cmd := session.Command(in.cmd, run)
	cmd.Args = cobra.ArbitraryArgs
	return cmd
}

func (in *input) read(morePaths []string) (err error) {
	if len(in.paths) == 0 {
		return errors.New("give the manifests with -f: a file, a directory, or - for standard input")
	}
	in.documents, err = manifest.Read(slices.Concat(in.paths, morePaths), in.cmd.InOrStdin())
	for _, d := range in.documents {
		in.req.Manifests = append(in.req.Manifests, d.Manifest)
	}
	return err
}

func (in *input) send(ctx context.Context, s *session.Session, validateOnly bool, confirm string) (*musterv1.ApplyResponse, error) {
	defer s.Progress("The daemon is checking " + words.Count(len(in.documents), "manifest"))()
	in.req.ValidateOnly, in.req.Confirm = validateOnly, confirm
	return s.ApplyAll(ctx, in.req)
}

func mayBeCut(d *manifest.Document) bool { return d.MayBeCut }

// checkNotCut refuses a change that a file's missing end would explain.
func (in *input) checkNotCut(preview *musterv1.ApplyResponse) error {
	counts := countActions(preview)
	prunes := counts[musterv1.ApplyResult_PRUNED]+counts[musterv1.ApplyResult_KEPT] > 0
	for i, d := range in.documents {
		if d.MayBeCut && (prunes || preview.Results[i].Action == musterv1.ApplyResult_UPDATED) {
			return fmt.Errorf("%s: the file's last line has no line break, so it may be cut; if it is whole, add one", d.Location)
		}
	}
	return nil
}

// Command returns muster apply.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f PATH...",
		Short: "Make the inventory agree with manifests, as one change",
		Long: `What the source gave before, and gives no longer, is cleared. What people and machines
have added stays. If any manifest is invalid, nothing is changed.`,
		Example: "  muster apply -f inventory/ --prune --reason 'add the rack r14'",
	}
	in, o := addInputFlags(cmd), write.AddFlags(cmd)
	o.AddForceFlag(write.PruneForceUsage)
	output.AddFlag(cmd.Flags(), output.Table, output.JSON, output.YAML)

	return in.command(func(ctx context.Context, s *session.Session, args []string) error {
		if err := in.read(args); err != nil {
			return err
		}
		in.req.Force = o.Force
		if slices.ContainsFunc(in.documents, mayBeCut) {
			preview, err := in.send(ctx, s, true, "")
			if err == nil {
				err = in.checkNotCut(preview)
			}
			if err != nil {
				return err
			}
		}
		answer, err := write.Send(ctx, s, o, func(validateOnly bool, confirm string) (*musterv1.ApplyResponse, error) {
			return in.send(ctx, s, validateOnly, confirm)
		})
		if err != nil {
			return err
		}
		r := newReport(in, answer)
		if s.ForPrograms() {
			err = s.PrintMessage(answer)
		} else if answer.Refusal == "" {
			err = s.PrintLines(slices.Concat(r.changes, r.kept)...)
		}
		if err != nil || answer.Refusal != "" {
			return errors.Join(err, r.refusal())
		}
		s.Note(append(r.warnings, r.summary(o.DryRun))...)
		if kept := r.counts[musterv1.ApplyResult_KEPT]; kept > 0 {
			return fmt.Errorf("the daemon has kept %s from being pruned; the lines above say why", words.Count(kept, "resource"))
		}
		return nil
	})
}
