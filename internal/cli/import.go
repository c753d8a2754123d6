package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE|-",
		Short: "Merge a spreadsheet, or a NetBox, Ansible, kubectl or muster export",
		Long: `Merge a spreadsheet, or a NetBox, Ansible, kubectl or muster export.

The format is recognised by content. A row updates the fields that it has, and a
blank cell changes nothing. A file with errors changes nothing at all.`,
		Example: `  muster import servers.xlsx --set cluster=prod --dry-run
  muster import netbox.csv --where Role=Server --map zone=Site --source netbox --prune
  kubectl get nodes -o json | muster import - --set cluster=prod`,
		Args: settings.Arguments(1, 1),
	}
	flags, req := cmd.Flags(), &musterv1.ImportInstancesRequest{AlwaysReport: true}
	var options importer.Options
	flags.StringArrayVar(&options.Map, "map", nil, "read `FIELD=COLUMN`; FIELD= reads no column for it")
	flags.StringArrayVar(&options.Set, "set", nil, "give `FIELD=VALUE` to the rows that lack it")
	flags.StringArrayVar(&options.Where, "where", nil, "take only rows with `COLUMN=VALUE`, or COLUMN!=VALUE")
	flags.StringSliceVar(&options.Only, "only", nil, "write only these `fields`")
	flags.StringVar(&req.NamePrefix, "name-prefix", "", "put `text` before each name, and keep the name as an alias")
	flags.StringVar(&req.Source, "source", "", "mark the records as managed by the import of this `name`")
	flags.BoolVar(&req.Prune, "prune", false, "retire the source's records that the file lacks")
	flags.BoolVar(&req.CreateOnly, "create-only", false, "register new machines, and change no record")
	flags.BoolVar(&req.SkipInvalid, "skip-invalid", false, "take the valid rows though others are not")
	flags.BoolVar(&req.Force, "force", false, "go on though many running machines would be disturbed")
	flags.BoolVar(&req.ValidateOnly, "dry-run", false, "show what would change, and stop")
	addOutputFlag(flags, formatTable, formatJSON, formatYAML)

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		if flags.Changed("only") && len(options.Only) == 0 {
			return errors.New("--only is empty; name the fields, or leave it out for all")
		}
		input, source := cmd.InOrStdin(), "standard input"
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			if input, source = file, args[0]; isRegular(file) {
				options.Path = source
			}
		}
		data, err := importer.FileLimit.ReadAll(input)
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		done := s.progress("Reading " + source)
		file, err := importer.Read(ctx, data, options)
		if done(); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		s.note(file.Report...)
		if len(file.Rows) == 0 {
			return errors.New("the file has no machines, so nothing was changed or pruned")
		}

		req.Rows, req.Only, req.Prune = file.Rows, file.Only, req.Prune && !file.Partial
		done = s.progress(fmt.Sprintf("The daemon is at work on %d rows", len(req.Rows)))
		report, err := s.Import(ctx, req)
		if done(); err != nil {
			return err
		}
		return s.printImportReport(report, req.ValidateOnly)
	})
}

func isRegular(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (p printer) printImportReport(report *musterv1.ImportInstancesResponse, dryRun bool) (err error) {
	counts, said := map[musterv1.ImportResult_Action]int{}, map[string]bool{}
	rows := [][]string{{"ACTION", "NAME", "CHANGES"}}
	var complaints []string
	for _, r := range report.Results {
		switch counts[r.Action]++; r.Action {
		case musterv1.ImportResult_UNCHANGED:
		case musterv1.ImportResult_INVALID, musterv1.ImportResult_SKIPPED:
			for _, note := range r.Notes {
				complaints = append(complaints, fmt.Sprintf("%s: %s: %s", strings.ToLower(r.Action.String()), r.Location, note))
			}
		default:
			changes := changesText(r.Changes)
			if r.Action == musterv1.ImportResult_CREATED {
				changes = strings.ReplaceAll(changes, "<none> -> ", "")
			}
			rows = append(rows, []string{title(r.Action), r.Name, changes})
			for _, note := range r.Notes {
				if !said[note] { // a conversion is the same in every row
					p.note("  " + note)
				}
				said[note] = true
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
	p.note(append(complaints, summary)...)
	if report.Refusal != "" {
		return errors.New("nothing was changed: " + report.Refusal)
	}
	return err
}
