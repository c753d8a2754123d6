package importer

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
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
	const invalid = "it is a zip file, but is cut or is no valid .xlsx file (%w); save it as .xlsx or CSV"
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

// restore gives back the digits of each number in a row that is shown like 1.23E+11. It also writes a date that is shown like
// 02-01-26 with slashes, to tell it from a rack of that name.
func (s *storedRows) restore(number int, shown []string) {
	for i, cell := range shown {
		shown[i] = strings.ReplaceAll(cell, "\u00a0", " ")
		mayBeDate := dashedDate.MatchString(cell)
		if !mayBeDate && !damagedCell.MatchString(cell) {
			continue
		}
		if s.number < number {
			for ; s.number < number; s.number++ {
				s.rows.Next()
			}
			s.cells, _ = s.rows.Columns(excelize.Options{RawCellValue: true}) // this row has been read once already
		}
		switch {
		case i >= len(s.cells) || len(s.cells[i]) > 15 || !isNumber(s.cells[i]): // Excel keeps 15 digits
		case mayBeDate:
			shown[i] = strings.ReplaceAll(cell, "-", "/")
		default:
			shown[i] = s.cells[i]
		}
	}
}

var dashedDate = regexp.MustCompile(`^\d\d-\d\d-\d\d$`)

const damaged = "it is damaged (%w); save it again"

// fillMergedCells gives the value of cells that are merged down a column to each of their rows.
//
// It reads the sheet's XML itself, since excelize has no stream of merged cells. That also finds XML that is broken,
// which excelize takes for the end of the sheet.
func fillMergedCells(archive *zip.Reader, book *excelize.File, sheet string, g *grid) error {
	name, err := sheetPart(archive, book, sheet)
	if err != nil {
		return err
	}
	part, err := archive.Open(name)
	if err != nil {
		return fmt.Errorf(damaged, err)
	}
	defer part.Close()

	decoder := xml.NewDecoder(part)
	decoder.CharsetReader = book.CharsetReader
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf(damaged, err)
		}
		element, _ := token.(xml.StartElement)
		if element.Name.Local != "mergeCell" {
			continue
		}
		var merged struct {
			Range string `xml:"ref,attr"`
		}
		err = decoder.DecodeElement(&merged, &element)
		if err == nil {
			err = g.fillDown(merged.Range)
		}
		if err != nil {
			return err
		}
	}
}

// fillDown copies the first cell of a range such as B2:B9 into the rows below it that are not empty.
func (g *grid) fillDown(cellRange string) error {
	first, last, _ := strings.Cut(cellRange, ":")
	column, top, err := excelize.CellNameToCoordinates(first)
	if err != nil {
		return err
	}
	_, bottom, err := excelize.CellNameToCoordinates(cmp.Or(last, first))
	if err != nil {
		return err
	}

	i, found := slices.BinarySearchFunc(g.lines, top, func(l line, number int) int { return l.number - number })
	value := ""
	if found && column <= len(g.lines[i].cells) {
		value = g.lines[i].cells[column-1]
	}
	for ; i < len(g.lines) && g.lines[i].number <= bottom; i++ {
		l := &g.lines[i]
		if l.number == top || len(l.cells) == 0 {
			continue
		}
		missing := max(0, column-len(l.cells))
		err := g.count(max(1, missing), len(value))
		if err != nil {
			return err
		}
		l.cells = append(l.cells, make([]string, missing)...)
		l.cells[column-1], l.width = value, max(l.width, column)
	}
	return nil
}

// A relationship leads from one file in a workbook's zip archive to another.
type relationship struct {
	ID     string `xml:"Id,attr"`
	Type   string `xml:"Type,attr"`
	Target string `xml:"Target,attr"`
}

// sheetPart returns the name of a sheet's file in the archive.
func sheetPart(archive *zip.Reader, book *excelize.File, sheet string) (string, error) {
	var id string
	for _, listed := range book.WorkBook.Sheets.Sheet {
		if listed.Name == sheet {
			id = listed.ID
		}
	}
	workbook, err := relatedPart(archive, "", func(r relationship) bool { return path.Base(r.Type) == "officeDocument" })
	if err != nil {
		return "", err
	}
	return relatedPart(archive, workbook, func(r relationship) bool { return r.ID == id })
}

// relatedPart returns the file to which one of a file's relationships leads. "" is the archive as a whole.
func relatedPart(archive *zip.Reader, from string, wanted func(relationship) bool) (string, error) {
	dir, file := path.Split(from)
	name := dir + "_rels/" + file + ".rels"
	part, err := archive.Open(name)
	if err != nil {
		return "", fmt.Errorf(damaged, err)
	}
	defer part.Close()

	var list struct{ Relationship []relationship }
	err = xml.NewDecoder(part).Decode(&list)
	i := slices.IndexFunc(list.Relationship, wanted)
	if err != nil || i < 0 {
		return "", fmt.Errorf("its %s is damaged; save it again", name)
	}
	target := strings.ReplaceAll(list.Relationship[i].Target, `\`, "/")
	if !path.IsAbs(target) {
		target = path.Join(dir, target)
	}
	return strings.TrimPrefix(path.Clean(target), "/"), nil
}
