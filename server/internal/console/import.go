package console

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/importer"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

const (
	maxFileBytes = 4 << 20
	maxFileRows  = 10_000
	// maxBodyBytes has room for a file, and for the one before it in Base64.
	maxBodyBytes = 3 * maxFileBytes
)

var errFileTooLarge = fmt.Errorf("it is over the console's limit of %d MiB and %s rows; use muster import", maxFileBytes>>20, number(maxFileRows))

// An upload is the import's page. The file travels in its form, so that any replica can take the confirmation.
type upload struct {
	*form
	FileName, Content string
	// Report says how the columns were read.
	Report  []string
	Preview preview
}

func (pr *pageRequest) newUpload() *upload {
	return &upload{Preview: preview{Reason: pr.reasonInput(), Cancel: "/ui/import"}, form: pr.newForm(
		&input{Name: "file", Label: "Spreadsheet", Kind: "file", Hint: "An .xlsx or CSV file, with a header and a row for each machine."},
		&input{Name: "map", Label: "Columns (--map)", Kind: "area", Hint: "FIELD=COLUMN on each line, such as zone=Site or rackUnit=Position."},
		&input{Name: "set", Label: "Values for empty cells (--set)", Kind: "area", Hint: "FIELD=VALUE on each line, such as cluster=prod."},
		&input{Name: "skipInvalid", Label: "Skip invalid rows (--skip-invalid)", Kind: "checkbox"},
	)}
}

func (pr *pageRequest) renderUpload(u *upload) error {
	return pr.render(page{Name: "import", Title: "Import", Data: u})
}

func (pr *pageRequest) importFile() error {
	if err := pr.checkMay("ImportInstances"); err != nil {
		return err
	}
	if !pr.isPost() {
		return pr.renderUpload(pr.newUpload())
	}
	if err := pr.r.ParseMultipartForm(maxBodyBytes); err != nil {
		u := pr.newUpload()
		u.Input("file").Error = errFileTooLarge.Error()
		return pr.renderUpload(u)
	}
	return pr.once((*pageRequest).previewOrImport)
}

func (pr *pageRequest) previewOrImport() error {
	if err := pr.reading.Acquire(pr.r.Context(), 1); err != nil {
		return err
	}
	defer pr.reading.Release(1)
	u := pr.newUpload()
	file, err := pr.readUpload(u)
	if err != nil {
		// An error about an option begins with its flag.
		flag, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "--"), " ")
		cmp.Or(u.Input(strings.TrimSuffix(flag, ":")), u.Input("file")).Error = messageOf(err)
		return pr.renderUpload(u)
	}

	req := &musterv1.ImportInstancesRequest{Rows: file.Rows, SkipInvalid: pr.Value("skipInvalid") != "", Force: pr.isForced()}
	isDone, err := pr.writeIfConfirmed(&u.Preview, u.Preview.Reason, func(digest string) error {
		req.Confirm = digest
		_, err := pr.callImport(req)
		return err
	})
	if err != nil {
		return err
	}
	if isDone {
		return pr.redirect("/ui/changes/" + pr.changeID)
	}
	req.Confirm, req.ValidateOnly, req.AlwaysReport = "", true, true
	report, err := pr.callImport(req)
	if err != nil {
		return err
	}
	u.Report = file.Report
	u.Preview.showImport(report)
	u.Preview.Force = pr.offerForce(report.Impact.GetRefused() > 0)
	return pr.renderUpload(u)
}

// readUpload takes the file that was just chosen, or else the one of the last preview.
func (pr *pageRequest) readUpload(u *upload) (*importer.File, error) {
	u.FileName = pr.Value("fileName")
	data, err := base64.StdEncoding.DecodeString(pr.Value("content"))
	if chosen, header, missing := pr.r.FormFile("file"); missing == nil {
		defer chosen.Close()
		u.FileName = header.Filename
		data, err = io.ReadAll(chosen)
	}
	switch {
	case err != nil:
		return nil, err
	case u.FileName == "":
		return nil, errors.New("choose a file")
	case len(data) > maxFileBytes:
		return nil, errFileTooLarge
	}
	u.Content = base64.StdEncoding.EncodeToString(data)

	lines := func(name string) []string {
		return strings.FieldsFunc(pr.Value(name), func(r rune) bool { return r == '\n' })
	}
	file, err := importer.Read(pr.r.Context(), data, importer.Options{Uploaded: true, Map: lines("map"), Set: lines("set")})
	switch {
	case err != nil:
		return nil, err
	case len(file.Rows) == 0:
		return nil, errors.New("the file has no machines")
	case len(file.Rows) > maxFileRows:
		return nil, errFileTooLarge
	default:
		return file, nil
	}
}

func (pr *pageRequest) callImport(req *musterv1.ImportInstancesRequest) (report *musterv1.ImportInstancesResponse, err error) {
	isSent := false
	receive := func(into any) error {
		if isSent {
			return io.EOF
		}
		isSent = true
		proto.Merge(into.(proto.Message), req)
		return nil
	}
	keepReport := func(m any) error {
		report = m.(*musterv1.ImportInstancesResponse)
		return nil
	}
	ctx, m := context.WithoutCancel(pr.r.Context()), pr.methods["ImportInstances"]
	err = pr.Gate.Stream(ctx, pr.request("ImportInstances", m.Rule), keepReport, func(ctx context.Context, send gate.Send) error {
		return m.Stream(ctx, receive, send)
	})
	return report, err
}

var importBadges = map[musterv1.ImportResult_Action]statusBadge{
	musterv1.ImportResult_CREATED: good("New"), musterv1.ImportResult_SKIPPED: waiting("Skipped"), musterv1.ImportResult_INVALID: bad("Invalid"),
}

func (p *preview) showImport(report *musterv1.ImportInstancesResponse) {
	var rows []*previewRow
	for _, result := range report.Results {
		row := &previewRow{
			Name: result.Name, Badge: importBadges[result.Action], Location: result.Location, Changes: result.Changes, Warning: result.GetWarning(),
		}
		switch result.Action {
		case musterv1.ImportResult_UNCHANGED:
			p.Unchanged++
			continue
		case musterv1.ImportResult_INVALID, musterv1.ImportResult_SKIPPED:
			row.Problems = result.Notes
			p.LeftOut++
		default:
			row.Notes = result.Notes
		}
		rows = append(rows, row)
	}
	p.show(report, rows)
	p.Refusal, p.Button = report.Refusal, "Import "+words.Count(p.Impact.GetMachines(), "machine")
}
