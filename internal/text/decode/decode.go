// Package decode turns the bytes of a file or a request into UTF-8 text. It never guesses an encoding.
package decode

import (
	"bytes"

	"golang.org/x/text/encoding"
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
)

// Text returns data as UTF-8, without a BOM at its start. Data in an encoding that is not accepted is returned as it
// is, for the caller's parser to refuse. The result may share its memory with data.
func Text(data []byte, accepted Encodings) []byte {
	if accepted == UTF8 {
		return bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	return TextIn(data, encoding.Nop)
}

// TextIn reads data in the encoding that its BOM names, or else in the given one. What is not valid in that encoding
// comes out as U+FFFD, or as it was.
func TextIn(data []byte, named encoding.Encoding) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(named.NewDecoder()), data) // a decoder never fails
	return text
}
