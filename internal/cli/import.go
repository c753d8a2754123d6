package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/importer"
	"github.com/muster-ccm/muster/internal/text/bounded"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE|-",
		Short: "Merge a spreadsheet, or what NetBox, Ansible, kubectl, MAAS, Metal3, Tinkerbell or muster exports",
		Long: `Merge a spreadsheet, or what NetBox, Ansible, kubectl, MAAS, Metal3, Tinkerbell or muster exports.

The format is recognised by content. A row updates the fields that it has, and a
blank cell changes nothing unless you give --replace. A file with errors changes nothing at all.`,
		Example: `  muster import servers.xlsx --set cluster=prod --dry-run
  muster import netbox.csv --where Role=Server --map zone=Site --source netbox --prune
  kubectl get nodes -o json | muster import - --set cluster=prod`,
		Args: settings.Arguments(1, 1),
	}
	flags, req := cmd.Flags(), &musterv1.ImportInstancesRequest{AlwaysReport: true}
	var options importer.Options
	addColumnFlags(flags, &options)
	flags.StringVar(&options.Format, "format", "", "the file's `format`: "+importer.FormatNames()+" (default: by its content)")
	flags.StringVar(&options.Encoding, "encoding", "", "the file's `encoding`, such as windows-1251 (default: UTF-8, UTF-16 or Windows-1252)")
	flags.BoolVar(&options.Replace, "replace", false, "clear what a row lacks of the fields that the file has")
	flags.StringSliceVar(&options.Only, "only", nil, "write only these `fields`")
	flags.StringVar(&req.NamePrefix, "name-prefix", "", "put `text` before each name, and keep the name as an alias")
	flags.StringVar(&req.Source, "source", "", "mark the records as managed by the import of this `name`")
	flags.BoolVar(&req.Prune, "prune", false, "retire the source's records that the file lacks")
	flags.BoolVar(&req.CreateOnly, "create-only", false, "register new machines, and change no record")
	flags.BoolVar(&req.SkipInvalid, "skip-invalid", false, "import the valid rows even if others are invalid")
	flags.BoolVar(&req.Force, "force", false, "import even if many running machines would be disturbed")
	flags.BoolVar(&req.ValidateOnly, "dry-run", false, "show what would change, and stop")
	question := newQuestion(cmd, false)
	addOutputFlag(flags, formatTable, formatJSON, formatYAML)

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		if flags.Changed("only") && len(options.Only) == 0 {
			return errors.New("--only is empty; name the fields, or leave it out for all")
		}
		file, err := s.readMachines(ctx, args[0], cmd.InOrStdin(), options)
		if err != nil {
			return err
		}
		if options.Replace && s.isOldDaemon(ctx) {
			return s.tooOldError()
		}
		req.Replace = file.Replace
		req.Rows, req.Only, req.Prune = file.Rows, file.Only, req.Prune && !file.Partial
		s.dropUnsendableFields(ctx, req.Rows)
		return s.runImport(ctx, req, question)
	})
}

// readMachines reads a file that has at least one machine, and says how it was read.
func (s *session) readMachines(ctx context.Context, path string, stdin io.Reader, options importer.Options) (*importer.File, error) {
	data, name, err := readInput(path, stdin, importer.FileLimit)
	if err != nil {
		return nil, err
	}
	if path != "-" && isRegularFile(path) {
		options.Path = path
	}
	done := s.progress("Reading " + name)
	file, err := importer.Read(ctx, data, options)
	done()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	s.note(file.Report...)
	if len(file.Rows) == 0 {
		return nil, errors.New("the file has no machines, so nothing was changed or pruned")
	}
	return file, nil
}

// addColumnFlags adds the flags that import and sync share.
func addColumnFlags(flags *pflag.FlagSet, options *importer.Options) {
	addMapAndSetFlags(flags, options)
	flags.StringArrayVar(&options.Where, "where", nil, "take only rows with `COLUMN=VALUE`, or COLUMN!=VALUE")
}

func addMapAndSetFlags(flags *pflag.FlagSet, options *importer.Options) {
	flags.StringArrayVar(&options.Map, "map", nil, "read `FIELD=COLUMN`; FIELD= reads no column for it")
	flags.StringArrayVar(&options.Set, "set", nil, "give `FIELD=VALUE` to the rows that lack it")
}

func (s *session) runImport(ctx context.Context, req *musterv1.ImportInstancesRequest, q question) error {
	dryRun := req.ValidateOnly
	send := func(validateOnly bool) (*musterv1.ImportInstancesResponse, error) {
		defer s.progress(fmt.Sprintf("The daemon is importing %d rows", len(req.Rows)))()
		req.ValidateOnly = validateOnly
		return s.Import(ctx, req)
	}
	if !dryRun && q.mayBeAsked(s) {
		preview, err := send(true)
		if err != nil {
			return err
		}
		if preview.Refusal != "" {
			return s.printImportReport(preview, false)
		}
		im, _ := s.impactOfImport(ctx, preview, false)
		if err := q.ask(ctx, s, im); err != nil {
			return err
		}
	}

	report, err := send(dryRun)
	if err != nil {
		s.notePartialChange(ctx)
		return err
	}
	err = s.printImportReport(report, dryRun)
	if !dryRun && report.Refusal == "" {
		s.sumUpImport(ctx, report)
	}
	return err
}

// readInput reads the file that an argument names, or standard input for "-". name is for messages about it.
func readInput(arg string, stdin io.Reader, limit bounded.Limit) (data []byte, name string, err error) {
	if arg != "-" {
		data, err = limit.ReadFile(arg)
		return data, arg, err
	}
	name = "standard input"
	data, err = limit.ReadAll(stdin)
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return data, name, err
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (p printer) printImportReport(report *musterv1.ImportInstancesResponse, dryRun bool) (err error) {
	counts, printed := map[musterv1.ImportResult_Action]int{}, map[string]bool{}
	rows := [][]string{{"ACTION", "NAME", "CHANGES"}}
	var problems []string
	for _, r := range report.Results {
		counts[r.Action]++
		p.noteWarning(r)
		switch r.Action {
		case musterv1.ImportResult_UNCHANGED:
		case musterv1.ImportResult_INVALID, musterv1.ImportResult_SKIPPED:
			for _, note := range r.Notes {
				problems = append(problems, fmt.Sprintf("%s: %s: %s", strings.ToLower(r.Action.String()), r.Location, note))
			}
		default:
			changes := changesText(r.Changes)
			if r.Action == musterv1.ImportResult_CREATED {
				changes = strings.ReplaceAll(changes, "<none> -> ", "")
			}
			rows = append(rows, []string{enumText(r.Action), r.Name, changes})
			for _, note := range r.Notes {
				if !printed[note] { // many rows may have the same note, such as about a converted zone
					p.note("  " + note)
				}
				printed[note] = true
			}
		}
	}
	if p.forPrograms() {
		err = p.printMessage(report)
	} else if len(rows) > 1 && (report.Refusal == "" || dryRun || counts[musterv1.ImportResult_INVALID] == 0) {
		err = p.printTable(rows)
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
	p.note(append(problems, summary)...)
	if report.Refusal != "" {
		return errors.New("nothing was changed: " + report.Refusal)
	}
	return err
}
