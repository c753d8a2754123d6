package terminal

import (
	"strings"
	"testing"
)

func TestOnlyVisibleTextIsLeftAsItIs(t *testing.T) {
	for _, c := range []struct{ text, line, written string }{
		{"Köln 東京 \"a\\b\" \ufffd", "Köln 東京 \"a\\b\" \ufffd", "Köln 東京 \"a\\b\" \ufffd"},
		{"\x1b[2J\a\r\b\x7f", `\x1b[2J\a\r\b\x7f`, `\x1b[2J\a\r\b\x7f`},
		{"\u009b\u202e\u2028", `\u009b\u202e\u2028`, `\u009b\u202e\u2028`},
		{"\x9b\xff", `\x9b\xff`, `\x9b\xff`},
		{"a\tb\n", `a\tb\n`, "a\tb\n"},
	} {
		if got := Line(c.text); got != c.line {
			t.Errorf("Line(%q) = %q, want %q", c.text, got, c.line)
		}
		var got strings.Builder
		n, err := Writer(&got).Write([]byte(c.text))
		if got.String() != c.written || n != len(c.text) || err != nil {
			t.Errorf("writing %q gave %q, %d, %v; want %q", c.text, &got, n, err, c.written)
		}
	}
}
