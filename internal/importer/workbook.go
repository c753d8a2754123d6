package importer

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/muster-ccm/muster/internal/refusal"
)

func (c *choices) readWorkbook(data []byte) (*sheet, error) {
	book, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{UnzipSizeLimit: 8 * MaxBytes, UnzipXMLSizeLimit: 8 * MaxBytes})
	if err != nil {
		return nil, fmt.Errorf("it is a zip file, but not a sound .xlsx one (%w); save it as .xlsx or CSV", err)
	}
	defer book.Close()

	var names []string
	var chosen []line
	for _, name := range book.GetSheetList() {
		if visible, _ := book.GetSheetVisible(name); !visible {
			continue
		}
		lines, err := readSheet(book, name)
		if err != nil {
			return nil, fmt.Errorf("sheet %s: %w", refusal.Quote(name), err)
		}
		if _, score := c.header(lines); score > 0 {
			names, chosen = append(names, refusal.Quote(name)), lines
		}
	}
	switch len(names) {
	case 0:
		return nil, errNoHeader
	case 1:
		return c.tabulate("the sheet "+names[0], chosen, false)
	default:
		return nil, fmt.Errorf("the sheets %s all list machines; hide the others, or save the one to import as CSV", strings.Join(names, ", "))
	}
}

// readSheet takes each cell as it is shown, which keeps a serial's leading zeros, unless that drops digits.
func readSheet(book *excelize.File, name string) (lines []line, _ error) {
	shown, err := book.GetRows(name)
	if err == nil {
		err = spreadMerged(book, name, shown)
	}
	if err != nil {
		return nil, err
	}
	for i, cells := range shown {
		for j, cell := range cells {
			if cells[j] = strings.ReplaceAll(cell, "\u00a0", " "); mangledByCalc.MatchString(cell) {
				at, _ := excelize.CoordinatesToCellName(j+1, i+1)
				if raw, _ := book.GetCellValue(name, at, excelize.Options{RawCellValue: true}); len(raw) <= 15 && isNumber(raw) {
					cells[j] = raw // Excel keeps 15 digits
				}
			}
		}
		lines = append(lines, line{fmt.Sprint("row ", i+1), cells})
	}
	return lines, nil
}

// spreadMerged gives the value of cells that are merged down a column to each of their rows.
func spreadMerged(book *excelize.File, name string, rows [][]string) error {
	merged, err := book.GetMergeCells(name)
	for _, m := range merged {
		column, top, _ := excelize.CellNameToCoordinates(m.GetStartAxis())
		_, bottom, _ := excelize.CellNameToCoordinates(m.GetEndAxis())
		for i := top; column > 0 && i < min(bottom, len(rows)); i++ {
			if len(rows[i]) > 0 {
				rows[i] = append(rows[i], make([]string, max(0, column-len(rows[i])))...)
				rows[i][column-1] = m.GetCellValue()
			}
		}
	}
	return err
}
