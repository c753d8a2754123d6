// Package source has the commands that bring records in from elsewhere: import, sync and sources.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/cli/write"
	"github.com/muster-ccm/muster/internal/importer"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ImportCommand returns muster import.
func ImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE|-",
		Short: "Merge a spreadsheet, or what NetBox, Ansible, kubectl, MAAS, Metal3, Tinkerbell or muster exports",
		Long: `The format is recognised by content. A row updates the fields that it has, and a
blank cell changes nothing unless you give --replace. A file with errors changes nothing at all.`,
		Example: `  muster import servers.xlsx --set cluster=prod --dry-run
  muster import netbox.csv --where Role=Server --map zone=Site --source netbox --prune
  kubectl get nodes -o json | muster import - --set cluster=prod`,
	}
	flags, req := cmd.Flags(), new(musterv1.ImportInstancesRequest)
	var options importer.Options
	addColumnFlags(flags, &options)
	AddFormatFlags(flags, &options)
	flags.BoolVar(&options.Replace, "replace", false, "clear what a row lacks: of the fields that the file has, or with --source of those that it gave before")
	flags.StringSliceVar(&options.Only, "only", nil, "write only these `fields`")
	settings.RefuseEmpty(flags, "name the fields, or leave it out for all", "only")
	flags.StringVar(&req.NamePrefix, "name-prefix", "", "put `text` before each name, and keep the name as an alias")
	flags.StringVar(&req.Source, "source", "", "mark the records as managed by the import of this `name`")
	flags.BoolVar(&req.Prune, "prune", false, "retire the source's records that the file lacks")
	flags.BoolVar(&req.CreateOnly, "create-only", false, "register new machines, and change no record")
	flags.BoolVar(&req.SkipInvalid, "skip-invalid", false, "import the valid rows even if others are invalid")
	o := write.AddFlags(cmd)
	o.AddForceFlag(write.PruneForceUsage)
	output.AddFlag(flags, output.Table, output.JSON, output.YAML)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		file, err := readMachines(ctx, s, args[0], cmd.InOrStdin(), options)
		if err != nil {
			return err
		}
		req.Replace, req.Declarative = file.Replace, options.Replace && req.Source != ""
		req.Rows, req.Only, req.Prune = file.Rows, file.Only, req.Prune && !file.Partial
		return runImport(ctx, s, req, o)
	})
}

// readMachines reads a file that has at least one machine, and says how it was read.
func readMachines(ctx context.Context, s *session.Session, path string, stdin io.Reader, options importer.Options) (*importer.File, error) {
	data, name, err := settings.ReadInput(path, stdin, importer.FileLimit)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); path != "-" && err == nil && info.Mode().IsRegular() {
		options.Path = path
	}
	done := s.Progress("Reading " + name)
	file, err := importer.Read(ctx, data, options)
	done()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	s.Note(file.Report...)
	if len(file.Rows) == 0 {
		return nil, errors.New("the file has no machines, so nothing was changed or pruned")
	}
	return file, nil
}

// AddFormatFlags adds the flags that say how a file is read, which approve has too.
func AddFormatFlags(flags *pflag.FlagSet, options *importer.Options) {
	flags.StringVar(&options.Format, "format", "", "the file's `format`: "+importer.FormatNames()+" (default: by its content)")
	flags.StringVar(&options.Encoding, "encoding", "", "the file's `encoding`, such as windows-1252 (default: UTF-8, or what its BOM says)")
}

// addColumnFlags adds the flags that import and sync share.
func addColumnFlags(flags *pflag.FlagSet, options *importer.Options) {
	AddMapAndSetFlags(flags, options)
	flags.StringArrayVar(&options.Where, "where", nil, "take only rows with `COLUMN=VALUE`, or COLUMN!=VALUE")
}

// AddMapAndSetFlags adds the flags that approve has too.
func AddMapAndSetFlags(flags *pflag.FlagSet, options *importer.Options) {
	flags.StringArrayVar(&options.Map, "map", nil, "read `FIELD=COLUMN`; FIELD= reads no column for it, and FIELD={A}-{B} joins columns")
	flags.StringArrayVar(&options.Set, "set", nil, "give `FIELD=VALUE` to the rows that lack it")
}

func runImport(ctx context.Context, s *session.Session, req *musterv1.ImportInstancesRequest, o *write.Options) error {
	req.Force, req.AlwaysReport = o.Force, true
	report, err := write.Send(ctx, s, o, func(validateOnly bool, confirm string) (*musterv1.ImportInstancesResponse, error) {
		defer s.Progress(fmt.Sprintf("The daemon is importing %d rows", len(req.Rows)))()
		req.ValidateOnly, req.Confirm = validateOnly, confirm
		return s.Import(ctx, req)
	})
	if err != nil {
		return err
	}
	err = printImportReport(s.Printer, report, o.DryRun)
	if report.Refusal != "" {
		return errors.New("nothing was changed: " + report.Refusal)
	}
	if refused := report.Impact.GetRefused(); refused > 0 {
		return fmt.Errorf("the daemon has held back %s; the lines above say why", words.Count(refused, "machine"))
	}
	isInvalid := func(r *musterv1.ImportResult) bool { return r.Action == musterv1.ImportResult_INVALID }
	if req.Follow && slices.ContainsFunc(report.Results, isInvalid) {
		return errors.Join(err, errRowsLeftOut)
	}
	return err
}

// ApproveFile is muster approve --file: an import in which each row finds a pending machine.
func ApproveFile(ctx context.Context, s *session.Session, path string, stdin io.Reader, columns importer.Options, o *write.Options) error {
	file, err := readMachines(ctx, s, path, stdin, columns)
	if err != nil {
		return err
	}
	return runImport(ctx, s, &musterv1.ImportInstancesRequest{Rows: file.Rows, Approve: true}, o)
}

func printImportReport(p output.Printer, report *musterv1.ImportInstancesResponse, dryRun bool) (err error) {
	counts, printed := map[musterv1.ImportResult_Action]int{}, map[string]bool{}
	rows := [][]string{{"ACTION", "NAME", "CHANGES"}}
	var problems []string
	for _, r := range report.Results {
		counts[r.Action]++
		p.NoteWarning(r)
		switch r.Action {
		case musterv1.ImportResult_UNCHANGED:
		case musterv1.ImportResult_INVALID, musterv1.ImportResult_SKIPPED:
			for _, note := range r.Notes {
				problems = append(problems, fmt.Sprintf("%s: %s: %s", strings.ToLower(r.Action.String()), cmp.Or(r.Location, r.Name), note))
			}
		default:
			changes := output.ChangesText(r.Changes)
			if r.Action == musterv1.ImportResult_CREATED {
				changes = strings.ReplaceAll(changes, "<none> -> ", "")
			}
			rows = append(rows, []string{output.EnumText(r.Action), r.Name, changes})
			for _, note := range r.Notes {
				if !printed[note] { // many rows may have the same note, such as about a converted zone
					p.Note("  " + note)
				}
				printed[note] = true
			}
		}
	}
	if p.ForPrograms() {
		err = p.PrintMessage(report)
	} else if len(rows) > 1 && (report.Refusal == "" || dryRun || counts[musterv1.ImportResult_INVALID] == 0) {
		err = p.PrintTable(rows)
	}

	var totals []string
	for action := musterv1.ImportResult_CREATED; action <= musterv1.ImportResult_INVALID; action++ {
		if counts[action] > 0 {
			totals = append(totals, fmt.Sprint(counts[action], " ", strings.ToLower(action.String())))
		}
	}
	summary := strings.Join(totals, ", ") + "."
	if len(totals) == 0 {
		summary = "No row was taken."
	} else if dryRun || report.Refusal != "" {
		summary = "It would be: " + summary
	}
	p.Note(append(problems, summary)...)
	return err
}
