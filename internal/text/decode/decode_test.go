package decode

import "testing"

func TestOnlyTheAcceptedEncodingsAreDecoded(t *testing.T) {
	for _, c := range []struct {
		name, data, text string
		needs            Encodings
	}{
		{"nothing", "", "", UTF8},
		{"UTF-8", "Köln", "Köln", UTF8},
		{"UTF-8 with a BOM", "\ufeffKöln", "Köln", UTF8},
		{"UTF-16LE with a BOM", "\xff\xfeK\x00\xf6\x00", "Kö", Unicode},
		{"UTF-16BE with a BOM", "\xfe\xff\x00K\x00\xf6", "Kö", Unicode},
		{"UTF-16 that is cut short", "\xff\xfeK\x00\xf6", "K\ufffd", Unicode},
		{"UTF-16 without a BOM", "K\x00\xf6\x00", "K\x00\xf6\x00", UTF8},
		{"Windows-1252", "K\xf6ln", "K\xf6ln", UTF8},
	} {
		for _, accepted := range []Encodings{UTF8, Unicode} {
			want := c.text
			if accepted < c.needs {
				want = c.data
			}
			if got := string(Text([]byte(c.data), accepted)); got != want {
				t.Errorf("%s, accepting %d: got %q, want %q", c.name, accepted, got, want)
			}
		}
	}
}
