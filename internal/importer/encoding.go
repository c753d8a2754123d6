package importer

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/muster-ccm/muster/internal/text/decode"
)

// An Encoding is a value of Options.Encoding, with the words that people know it by.
type Encoding struct{ Name, Label string }

// Encodings are the ones to offer in a list. The first is the default. Options.Encoding also takes any other name that
// a web browser knows.
var Encodings = []Encoding{
	{"utf-8", "Unicode (UTF-8)"},
	{"windows-1252", "Western European (Windows-1252)"},
	{"macintosh", "Western European (Mac)"},
	{"windows-1250", "Central European (Windows-1250)"},
	{"windows-1251", "Cyrillic (Windows-1251)"},
	{"windows-1253", "Greek (Windows-1253)"},
	{"windows-1254", "Turkish (Windows-1254)"},
	{"windows-1255", "Hebrew (Windows-1255)"},
	{"windows-1256", "Arabic (Windows-1256)"},
	{"windows-1257", "Baltic (Windows-1257)"},
	{"windows-1258", "Vietnamese (Windows-1258)"},
	{"windows-874", "Thai (Windows-874)"},
	{"shift_jis", "Japanese (Shift JIS)"},
	{"gb18030", "Simplified Chinese (GB18030)"},
	{"big5", "Traditional Chinese (Big5)"},
	{"euc-kr", "Korean (EUC-KR)"},
	{"utf-16le", "Unicode (UTF-16LE)"},
	{"utf-16be", "Unicode (UTF-16BE)"},
}

// decode sets the input's text.
func (in *input) decode(named encoding.Encoding, name string) error {
	if bytes.HasPrefix(in.data, []byte("\xd0\xcf\x11\xe0")) {
		return errors.New("it is an old or encrypted Excel file; save it as .xlsx or CSV, without a password")
	}
	in.text = strings.TrimRight(string(decode.TextIn(in.data, named)), "\x00\x1a")
	// Unlike a Replacer, ReplaceAll does not copy a text that needs no change.
	for _, pair := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}, {"\ufeff", ""}, {"\u200b", ""}} {
		in.text = strings.ReplaceAll(in.text, pair[0], pair[1])
	}

	// U+FFFD marks what could not be read, unless the file itself has it, as an exported note may.
	hasOwnMarks := bytes.Contains(in.data, []byte("\ufffd")) && utf8.Valid(in.data)
	unreadable := strings.IndexFunc(in.text, func(r rune) bool { return r == 0 || r == utf8.RuneError && !hasOwnMarks })
	// The errors do not quote the line, which may have a password.
	switch {
	case unreadable < 0:
		return nil
	case in.text[unreadable] == 0:
		return fmt.Errorf("line %d has a NUL character; remove it, or if the file is UTF-16, "+
			"add --encoding utf-16le or utf-16be", lineAt(in.text, unreadable))
	default:
		return fmt.Errorf("line %d is not valid %s text; save the file as UTF-8, or name its encoding, "+
			"as in --encoding windows-1252", lineAt(in.text, unreadable), strings.ToUpper(name))
	}
}
