package console

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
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
	// IsCopy says that no file was chosen, so the copy in the form was read.
	IsCopy bool
	// Report says how the columns were read.
	Report  []string
	Preview preview
}

func (pr *pageRequest) newUpload() *upload {
	return &upload{Preview: preview{Reason: pr.reasonInput(), Cancel: "/ui/import"}, form: pr.newForm(
		&input{Name: "file", Label: "Spreadsheet", Kind: "file", Hint: "An .xlsx or CSV file, with a header and a row for each machine."},
		encodingInput(),
		&input{Name: "map", Label: "Columns", Kind: "area", Hint: "FIELD=COLUMN on each line, such as zone=Site or rackUnit=Position."},
		&input{Name: "set", Label: "Values for empty cells", Kind: "area", Hint: "FIELD=VALUE on each line, such as cluster=prod."},
		&input{Name: "skipInvalid", Label: "Skip invalid rows", Kind: "checkbox"},
	)}
}

func encodingInput() *input {
	in := &input{Name: "encoding", Label: "Encoding", Kind: "select", Hint: "Of a CSV file. Check its letters in the preview."}
	for _, e := range importer.Encodings {
		in.Options = append(in.Options, option{e.Name, e.Label})
	}
	return in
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
	if err := pr.r.ParseMultipartForm(maxBodyBytes); err != nil && !errors.Is(err, http.ErrNotMultipart) {
		u := pr.newUpload()
		u.Input("file").Error = errFileTooLarge.Error()
		return pr.renderUpload(u)
	}
	return pr.confirmOnce((*pageRequest).previewOrImport)
}

func (pr *pageRequest) previewOrImport() error {
	if err := pr.importing.Acquire(pr.r.Context(), 1); err != nil {
		return err
	}
	defer pr.importing.Release(1)
	u := pr.newUpload()
	file, err := pr.readUpload(u)
	if err != nil {
		u.showError(err)
		return pr.renderUpload(u)
	}

	req := &musterv1.ImportInstancesRequest{Rows: file.Rows, SkipInvalid: pr.Value("skipInvalid") != "", Force: pr.isForced()}
	var report *musterv1.ImportInstancesResponse
	isDone, err := pr.writeIfConfirmed(u.Preview.Reason.Error == "", func(digest string) (err error) {
		req.Confirm = digest
		report, err = pr.callImport(req)
		return err
	})
	if err != nil {
		return err
	}
	if isDone {
		return pr.showResult("", rowsOfImport(report))
	}
	req.Confirm, req.ValidateOnly, req.AlwaysReport = "", true, true
	report, err = pr.callImport(req)
	if isRefusal(err) {
		u.showError(err)
		return pr.renderUpload(u)
	}
	if err != nil {
		return err
	}
	p, rows := &u.Preview, rowsOfImport(report)
	pr.showPreview(p, report, rows)
	u.Report, p.Unchanged, p.LeftOut = file.Report, len(report.Results)-len(rows), p.Problems
	p.Refusal, p.Button = report.Refusal, "Import "+words.Count(p.Impact.GetMachines(), "machine")
	p.Force = pr.offerForce(report.Impact.GetRefused() > 0)
	return pr.renderUpload(u)
}

// showError puts each line of an error beside its input. A line about an option begins with that option's flag.
func (u *upload) showError(err error) {
	for line := range strings.Lines(gate.Status(err).Message()) {
		in := u.Input("file")
		flag, problem, _ := strings.Cut(line, " ")
		if name, isFlag := strings.CutPrefix(strings.TrimSuffix(flag, ":"), "--"); isFlag && u.Input(name) != nil {
			in, line = u.Input(name), problem
		} else if strings.Contains(line, "--encoding") {
			in = u.Input("encoding")
		}
		in.Error += reword(line)
	}
}

// readUpload takes the file that was just chosen, or else the one of the last preview.
func (pr *pageRequest) readUpload(u *upload) (*importer.File, error) {
	u.FileName, u.IsCopy = pr.Value("fileName"), true
	data, err := base64.StdEncoding.DecodeString(pr.Value("content"))
	if chosen, header, missing := pr.r.FormFile("file"); missing == nil {
		defer chosen.Close()
		u.FileName, u.IsCopy = header.Filename, false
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
	file, err := importer.Read(pr.r.Context(), data, importer.Options{Uploaded: true, Map: lines("map"), Set: lines("set"), Encoding: pr.Value("encoding")})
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
	err = pr.Gate.Stream(ctx, pr.gateRequest("ImportInstances", m.Rule), keepReport, func(ctx context.Context, send gate.Send) error {
		return m.Stream(ctx, receive, send)
	})
	return report, err
}

var importBadges = map[musterv1.ImportResult_Action]statusBadge{
	musterv1.ImportResult_CREATED: good("New"), musterv1.ImportResult_SKIPPED: waiting("Skipped"), musterv1.ImportResult_INVALID: bad("Invalid"),
}

// rowsOfImport leaves out the machines that stay as they are.
func rowsOfImport(report *musterv1.ImportInstancesResponse) (rows []*previewRow) {
	for _, result := range report.Results {
		row := &previewRow{
			Name: result.Name, Badge: importBadges[result.Action], Location: result.Location, Changes: result.Changes, Warning: result.GetWarning(),
		}
		switch result.Action {
		case musterv1.ImportResult_UNCHANGED:
			continue
		case musterv1.ImportResult_INVALID, musterv1.ImportResult_SKIPPED:
			row.Problems = result.Notes
		default:
			row.Notes = result.Notes
		}
		rows = append(rows, row)
	}
	return rows
}
