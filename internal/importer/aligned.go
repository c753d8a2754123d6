package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// This file reads a table whose columns are lined up with spaces, as kubectl and muster print one.

// A heading may have single spaces in it, as in NOMINATED NODE.
var alignedHeading = regexp.MustCompile(`\S+( \S+)*`)

func (r *reader) isAligned(in *input) bool {
	_, _, err := r.findAlignedHeader(in.text)
	return err == nil
}

// findAlignedHeader returns the header's line number, and where each of its columns begins, in characters.
func (r *reader) findAlignedHeader(text string) (number int, starts []int, _ error) {
	for row := range strings.Lines(text) {
		number++
		if number > headerSearchRows || len(row) > 64<<10 {
			break
		}
		headings := alignedHeading.FindAllString(row, -1)
		if _, score := r.findHeader([]line{{cells: headings}}); score == 0 || len(headings) < 2 {
			continue
		}
		for _, span := range alignedHeading.FindAllStringIndex(row, -1) {
			starts = append(starts, len([]rune(row[:span[0]])))
		}
		starts[0] = 0
		return number, starts, nil
	}
	return 0, nil, errNoHeader
}

func (r *reader) readAligned(in *input) (*sheet, error) {
	headerNumber, starts, err := r.findAlignedHeader(in.text)
	if err != nil {
		return nil, err
	}
	var g grid
	number := 0
	for row := range strings.Lines(in.text) {
		number++
		if number < headerNumber || strings.HasPrefix(row, "```") {
			continue
		}
		if number > maxLines {
			return nil, errTooManyLines
		}
		cells, err := cutAt([]rune(strings.TrimRight(row, " \n")), starts)
		if err == nil {
			err = g.add(number, cells)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	s, err := r.readTable("a table of aligned columns", g.lines, true)
	if err != nil {
		return nil, err
	}
	for _, e := range s.entries {
		e.KeepName = s.hasColumn("roles") && s.hasColumn("version") // it is from kubectl get nodes
	}
	return s, nil
}

func cutAt(row []rune, starts []int) (cells []string, _ error) {
	for i, start := range starts {
		if start >= len(row) {
			break
		}
		if start > 0 && row[start-1] != ' ' {
			return nil, errors.New("its cells do not line up with the headings; save the table as CSV")
		}
		end := len(row)
		if i+1 < len(starts) {
			end = min(end, starts[i+1])
		}
		cells = append(cells, strings.TrimSpace(string(row[start:end])))
	}
	return cells, nil
}
