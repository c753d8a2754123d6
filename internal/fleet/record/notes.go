package record

import (
	"strings"
	"unicode"
)

func isForbiddenInNotes(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }

func trimNotes(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) }

func (c *Checker) notes(text string) string {
	text = trimNotes(text)
	if len(text) > maxNotes {
		c.Add("notes", "%d bytes are over the limit of %d; shorten them", len(text), maxNotes)
	} else if strings.ContainsFunc(text, isForbiddenInNotes) {
		c.Add("notes", "have control characters other than tabs and line breaks; remove them")
	}
	return text
}

// FitNotes makes any text valid as notes: control characters become spaces, and what is over the limit is cut off.
func FitNotes(text string) (fitted string, cut bool) {
	fitted = strings.Map(func(r rune) rune {
		if isForbiddenInNotes(r) {
			return ' '
		}
		return r
	}, trimNotes(text))
	if len(fitted) <= maxNotes {
		return fitted, false
	}
	const ellipsis = "…"
	return strings.ToValidUTF8(fitted[:maxNotes-len(ellipsis)], "") + ellipsis, true
}
