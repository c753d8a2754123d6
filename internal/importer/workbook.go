package importer

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// A workbook's sheets are only ever read as streams. Every other call of excelize, such as GetCellValue, loads the
// whole sheet, and makes each cell up to a row's last one: 16,384 of them if someone has styled the whole row.

// largePartBytes is the size beyond which excelize unzips a sheet into a temporary file, if it can make one.
const largePartBytes = 64 << 20

func (r *reader) readWorkbook(in *input) (*sheet, error) {
	archive, book, err := r.openWorkbook(in.data)
	if err != nil {
		return nil, err
	}
	defer book.Close()

	name, err := r.chooseSheet(book)
	if err != nil {
		return nil, err
	}
	g, err := readSheet(book, name, -1)
	if err == nil {
		err = fillMergedCells(archive, book, name, g)
	}
	if err != nil {
		return nil, fmt.Errorf("sheet %s: %w", refusal.Quote(name), err)
	}
	return r.readTable("the sheet "+refusal.Quote(name), g.lines, false)
}

func (r *reader) openWorkbook(data []byte) (*zip.Reader, *excelize.File, error) {
	const invalid = "it is a zip file, but not a valid .xlsx file (%w); save it as .xlsx or CSV"
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, nil, fmt.Errorf(invalid, err)
	}
	room, tooLarge := uint64(maxUnzippedBytes), errUnzipsTooFar
	if r.Uploaded {
		room, tooLarge = maxUnzippedUpload, errUploadUnzipsTooFar
	}
	for _, part := range archive.File {
		if part.UncompressedSize64 > room {
			return nil, nil, tooLarge
		}
		room -= part.UncompressedSize64
	}
	options := excelize.Options{UnzipSizeLimit: maxUnzippedBytes, UnzipXMLSizeLimit: largePartBytes}
	book, err := excelize.OpenReader(bytes.NewReader(data), options)
	if err != nil {
		return nil, nil, fmt.Errorf(invalid, err)
	}
	return archive, book, nil
}

// chooseSheet returns the one visible sheet that has a header.
func (r *reader) chooseSheet(book *excelize.File) (chosen string, _ error) {
	var names []string
	for _, name := range book.GetSheetList() {
		visible, _ := book.GetSheetVisible(name)
		if !visible {
			continue
		}
		g, err := readSheet(book, name, headerSearchRows)
		if err != nil {
			return "", fmt.Errorf("sheet %s: %w", refusal.Quote(name), err)
		}
		_, score := r.findHeader(g.lines)
		if score > 0 {
			names, chosen = append(names, refusal.Quote(name)), name
		}
	}
	switch len(names) {
	case 0:
		return "", errNoHeader
	case 1:
		return chosen, nil
	default:
		return "", fmt.Errorf("the sheets %s all list machines; hide the others, or save the one to import as CSV",
			strings.Join(names, ", "))
	}
}

// readSheet returns up to limit rows, or all if limit is negative.
// It takes each cell as it is shown, which keeps a serial's leading zeros, unless that drops digits.
func readSheet(book *excelize.File, name string, limit int) (*grid, error) {
	shown, err := book.Rows(name)
	if err != nil {
		return nil, err
	}
	defer shown.Close()
	stored, err := book.Rows(name)
	if err != nil {
		return nil, err
	}
	defer stored.Close()

	g, digits := new(grid), storedRows{rows: stored}
	for number := 1; len(g.lines) != limit && shown.Next(); number++ {
		if number > excelize.TotalRows {
			return nil, errTooManyRows
		}
		cells, err := shown.Columns()
		if err == nil {
			digits.restore(number, cells)
			err = g.add(number, cells)
		}
		if errors.Is(err, excelize.ErrMaxRows) {
			return nil, errTooManyRows
		}
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", number, err)
		}
	}
	return g, shown.Error()
}

// storedRows reads a sheet a second time without its number formats. It reads only as far as it is needed.
type storedRows struct {
	rows   *excelize.Rows
	number int
	cells  []string
}

// restore gives back the digits of each number in a row that is shown like 1.23E+11.
func (s *storedRows) restore(number int, shown []string) {
	for i, cell := range shown {
		shown[i] = strings.ReplaceAll(cell, "\u00a0", " ")
		if !damagedCell.MatchString(cell) {
			continue
		}
		if s.number < number {
			for ; s.number < number; s.number++ {
				s.rows.Next()
			}
			s.cells, _ = s.rows.Columns(excelize.Options{RawCellValue: true}) // this row has been read once already
		}
		if i < len(s.cells) && len(s.cells[i]) <= 15 && isNumber(s.cells[i]) { // Excel keeps 15 digits
			shown[i] = s.cells[i]
		}
	}
}
