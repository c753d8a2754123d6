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
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/rpc"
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
	preview
	*form
	Reason            *input
	FileName, Content string
	// Report says how the columns were read.
	Report  []string
	Rows    []*musterv1.ImportResult
	Counts  map[string]int
	Refusal string
	Changed int
}

func (v *visit) newUpload() *upload {
	return &upload{Reason: v.reasonInput(), Counts: map[string]int{}, form: v.newForm(
		&input{Name: "file", Label: "Spreadsheet", Kind: "file", Hint: "An .xlsx or CSV file, with a header and a row for each machine."},
		&input{Name: "map", Label: "Columns (--map)", Kind: "area", Hint: "FIELD=COLUMN on each line, such as zone=Site or rackUnit=Position."},
		&input{Name: "set", Label: "Values for empty cells (--set)", Kind: "area", Hint: "FIELD=VALUE on each line, such as cluster=prod."},
		&input{Name: "skipInvalid", Label: "Skip invalid rows (--skip-invalid)", Kind: "checkbox"},
		&input{Name: "force", Label: "Allow disturbing many running machines (--force)", Kind: "checkbox"},
	)}
}

func (v *visit) renderUpload(u *upload) error {
	return v.render(page{Name: "import", Title: "Import", Data: u})
}

func (v *visit) showImport() error {
	if err := v.checkMay("ImportInstances"); err != nil {
		return err
	}
	return v.renderUpload(v.newUpload())
}

func (v *visit) importFile() error {
	if err := v.checkMay("ImportInstances"); err != nil {
		return err
	}
	if err := v.r.ParseMultipartForm(maxBodyBytes); err != nil {
		u := v.newUpload()
		u.Input("file").Error = errFileTooLarge.Error()
		return v.renderUpload(u)
	}
	return v.once((*visit).previewOrImport)
}

func (v *visit) previewOrImport() error {
	select {
	case v.reading <- struct{}{}:
		defer func() { <-v.reading }()
	case <-v.r.Context().Done():
		return v.r.Context().Err()
	}
	u := v.newUpload()
	file, err := v.readUpload(u)
	if err != nil {
		// An error about an option begins with its flag.
		flag, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "--"), " ")
		cmp.Or(u.Input(strings.TrimSuffix(flag, ":")), u.Input("file")).Error = messageOf(err)
		return v.renderUpload(u)
	}

	req := &musterv1.ImportInstancesRequest{
		Rows: file.Rows, SkipInvalid: v.Value("skipInvalid") != "", Force: v.Value("force") != "", AlwaysReport: true, ValidateOnly: true,
	}
	report, err := v.callImport(req)
	if err != nil {
		return err
	}
	u.Report, u.preview = file.Report, v.newPreview(report)
	if u.take(report); u.confirmed && u.Reason.Error == "" && u.Refusal == "" && u.Changed > 0 {
		req.ValidateOnly = false
		if report, err = v.callImport(req); err != nil {
			return err
		}
		if u.take(report); u.Refusal == "" {
			return v.redirect("/ui/changes/" + v.changeID)
		}
	}
	return v.renderUpload(u)
}

// readUpload takes the file that was just chosen, or else the one of the last preview.
func (v *visit) readUpload(u *upload) (*importer.File, error) {
	u.FileName = v.Value("fileName")
	data, err := base64.StdEncoding.DecodeString(v.Value("content"))
	if chosen, header, missing := v.r.FormFile("file"); missing == nil {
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
		return strings.FieldsFunc(v.Value(name), func(r rune) bool { return r == '\n' })
	}
	file, err := importer.Read(v.r.Context(), data, importer.Options{Uploaded: true, Map: lines("map"), Set: lines("set")})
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

func (v *visit) callImport(req *musterv1.ImportInstancesRequest) (report *musterv1.ImportInstancesResponse, err error) {
	isSent := false
	stream := &rpc.LocalStream{Ctx: context.WithoutCancel(v.r.Context())}
	stream.Receive = func(into any) error {
		if isSent {
			return io.EOF
		}
		isSent = true
		proto.Merge(into.(proto.Message), req)
		return nil
	}
	stream.Send = func(m any) error {
		report = m.(*musterv1.ImportInstancesResponse)
		return nil
	}
	m := v.methods["ImportInstances"]
	err = v.Gate.Stream(stream, v.request("ImportInstances", m.Rule), m.Stream)
	return report, err
}

var toDo = map[musterv1.ImportResult_Action]string{
	musterv1.ImportResult_CREATED: "to create", musterv1.ImportResult_UPDATED: "to update",
}

// take counts a report's rows, and keeps those worth showing, with the invalid ones first.
func (u *upload) take(report *musterv1.ImportInstancesResponse) {
	clear(u.Counts)
	var problems, changed []*musterv1.ImportResult
	for _, result := range report.Results {
		u.Counts[cmp.Or(toDo[result.Action], strings.ToLower(result.Action.String()))]++
		switch result.Action {
		case musterv1.ImportResult_UNCHANGED:
		case musterv1.ImportResult_INVALID, musterv1.ImportResult_SKIPPED:
			problems = append(problems, result)
		default:
			changed = append(changed, result)
		}
	}
	u.Rows, u.Changed, u.Refusal = firstRows(append(problems, changed...)), len(changed), report.Refusal
}
