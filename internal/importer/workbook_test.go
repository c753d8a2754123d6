package importer

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
)

// workbook returns an xlsx file with a sheet for each piece of XML, which is the content of its worksheet element.
func workbook(t *testing.T, sheets ...string) string {
	t.Helper()
	book, parts := excelize.NewFile(), map[string]string{}
	for i, content := range sheets {
		if _, err := book.NewSheet(fmt.Sprint("Sheet", i+1)); err != nil {
			t.Fatal(err)
		}
		parts[fmt.Sprintf("xl/worksheets/sheet%d.xml", i+1)] =
			`<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">` + content + `</worksheet>`
	}
	// Style 1 shows a long number with an exponent.
	if _, err := book.NewStyle(&excelize.Style{NumFmt: 11}); err != nil {
		t.Fatal(err)
	}
	empty, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	from, err := zip.NewReader(bytes.NewReader(empty.Bytes()), int64(empty.Len()))
	if err != nil {
		t.Fatal(err)
	}

	var file strings.Builder
	to := zip.NewWriter(&file)
	for _, part := range from.File {
		if parts[part.Name] == "" {
			err = to.Copy(part)
		} else {
			w, _ := to.Create(part.Name)
			_, err = io.WriteString(w, parts[part.Name])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := to.Close(); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func textCell(text string) string { return `<c t="inlineStr"><is><t>` + text + `</t></is></c>` }

func textRow(cells ...string) string {
	row := "<row>"
	for _, cell := range cells {
		row += textCell(cell)
	}
	return row + "</row>"
}

func sheetData(rows ...string) string { return "<sheetData>" + strings.Join(rows, "") + "</sheetData>" }

func TestEmptyCellsFarToTheRightCostNothing(t *testing.T) {
	book := func(last string) string {
		rows := repeat(200, func(i int) string {
			return fmt.Sprintf(`<row r="%d">%s<c r="B%[1]d" s="1"><v>123456789012</v></c>%[3]s</row>`,
				i+2, textCell(fmt.Sprint("n", i)), strings.ReplaceAll(last, "#", fmt.Sprint(i+2)))
		})
		merged := `<mergeCells><mergeCell ref="C2:C3"/></mergeCells>`
		return workbook(t, sheetData(textRow("name", "serial"), rows)+merged)
	}
	plain, styled := book(""), book(`<c r="XFD#" s="1"/>`)

	var want, got string
	usual := allocated(func() { want = read(t, plain, Options{}) })
	used := allocated(func() { got = read(t, styled, Options{}) })
	if got != want || !strings.HasSuffix(got, "name=n199 serial=123456789012") {
		t.Errorf("got %.200s, want %.200s", got, want)
	}
	if used > 2*usual {
		t.Errorf("it took %d bytes, and a plain one %d", used, usual)
	}
}

func TestACellThatHasBecomeADateIsDoubted(t *testing.T) {
	book := excelize.NewFile()
	for i, row := range [][]any{{"name", "rack"}, {"n1", 46054}, {"n2", "02-01-26"}} {
		_ = book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row)
	}
	date, _ := book.NewStyle(&excelize.Style{NumFmt: 14})
	_ = book.SetCellStyle("Sheet1", "B2", "B2", date)
	xlsx, _ := book.WriteToBuffer()
	file, err := Read(t.Context(), xlsx.Bytes(), Options{})
	if err != nil || len(file.Rows[0].Doubts) != 1 || len(file.Rows[1].Doubts) != 0 {
		t.Errorf("got %v (%v)", file, err)
	}
}

func TestWorkbooks(t *testing.T) {
	header, n1, n2 := textRow("name", "zone"), textRow("n1", "a"), textRow("n2")
	for _, c := range []struct {
		promise string
		sheets  []string
		want    string
	}{
		{"a cell that cannot be read does not end the list",
			[]string{sheetData(header, n1, `<row><c r="?"/></row>`, n2)}, `error: sheet "Sheet1"`},
		{"nor does broken XML", []string{sheetData(header, n1, "<row><</row>", n2)}, `error: sheet "Sheet1"`},
		{"each sheet has merged cells of its own", []string{
			sheetData(textRow("notes")) + `<mergeCells><mergeCell ref="A2:A3"/></mergeCells>`,
			sheetData(header, n1, n2) + `<mergeCells><mergeCell ref="B2:B1048576"/></mergeCells>`,
		}, "name=n1 zone=a; name=n2 zone=a"},
		{"a long number is whole, after any gap", []string{sheetData(
			textRow("name", "serial"), n1,
			`<row r="70">`+textCell("n2")+`<c r="B70" s="1"><v>123456789012</v></c></row>`,
			`<row r="71">`+textCell("n3")+`</row>`,
			`<row r="90">`+textCell("n4")+`<c r="B90" s="1"><v>123456789014</v></c></row>`,
		)}, "name=n1 serial=a; name=n2 serial=123456789012; name=n3; name=n4 serial=123456789014"},
	} {
		if got := read(t, workbook(t, c.sheets...), Options{}); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.promise, got, c.want)
		}
	}
}
