// Package terminal makes text safe to show to a person.
//
// A file, a Node or a daemon can supply any text. A terminal obeys the control characters in it: they can clear the
// screen, overwrite a warning or set the clipboard. This package spells them out as Go does, such as \x1b.
package terminal

import (
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Line escapes everything that is not visible, so that the text also stays on one line and in one column of a table.
func Line(text string) string { return escape(text, "") }

// Writer escapes what is written to w, except newlines and tabs. Each write must hold whole characters, as those of
// fmt do. The bytes of a character that is split between two writes are escaped.
func Writer(w io.Writer) io.Writer { return writer{w} }

type writer struct{ to io.Writer }

func (w writer) Write(text []byte) (int, error) {
	_, err := io.WriteString(w.to, escape(string(text), "\n\t"))
	if err != nil {
		return 0, err
	}
	return len(text), nil
}

func escape(text, kept string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var safe strings.Builder
	safe.Grow(len(text))
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		character := text[:size]
		text = text[size:]
		if utf8.ValidString(character) && (strconv.IsGraphic(r) || strings.ContainsRune(kept, r)) {
			safe.WriteString(character)
		} else {
			safe.WriteString(strings.Trim(strconv.Quote(character), `"`))
		}
	}
	return safe.String()
}
