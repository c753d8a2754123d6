package importer

import (
	"archive/zip"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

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
