// Package decode turns the bytes of a file or a request into UTF-8 text.
package decode

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Encodings says which encodings an input may have.
type Encodings int

const (
	// UTF8 is UTF-8 alone, with or without a byte order mark (BOM).
	UTF8 Encodings = iota
	// Unicode is also UTF-16 with a BOM, which PowerShell's > writes.
	Unicode
	// Spreadsheet is also UTF-16 without a BOM, and Windows-1252 for whatever is not valid UTF-8. Both are guesses.
	// They are only for the importer, whose users' programs rely on them.
	Spreadsheet
)

// Text returns data as UTF-8, without a BOM at its start. Data in an encoding that is not accepted is returned as it
// is, for the caller's parser to refuse. The result may share its memory with data.
func Text(data []byte, accepted Encodings) []byte {
	text, _ := convert(data, accepted, nil)
	return text
}

// TextIn is Text for a spreadsheet whose user may have named its encoding. It also reports whether it has assumed Windows-1252.
func TextIn(data []byte, named encoding.Encoding) (text []byte, isWindows1252 bool) {
	return convert(data, Spreadsheet, named)
}

func convert(data []byte, accepted Encodings, named encoding.Encoding) (text []byte, isWindows1252 bool) {
	if bytes.HasPrefix(data, []byte("\ufeff")) {
		named = nil // the BOM says that it is UTF-8
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var withoutBOM transform.Transformer
	switch {
	case accepted == UTF8:
		return data, false
	case named != nil:
		withoutBOM = named.NewDecoder()
	case accepted == Unicode:
		withoutBOM = transform.Nop
	case len(data) > 3 && data[0] != 0 && data[1] == 0 && data[3] == 0:
		withoutBOM = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case len(data) > 3 && data[0] == 0 && data[1] != 0 && data[2] == 0:
		withoutBOM = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case utf8.Valid(data):
		withoutBOM = transform.Nop
	default:
		withoutBOM, isWindows1252 = charmap.Windows1252.NewDecoder(), true
	}
	// These decoders never fail: they write U+FFFD for what they cannot read.
	text, _, _ = transform.Bytes(unicode.BOMOverride(withoutBOM), data)
	return text, isWindows1252
}
