package importer

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/htmlindex"
)

func TestAnEncodingIsNeverGuessed(t *testing.T) {
	for _, c := range []struct{ encoding, notes, refusal string }{
		{"windows-1251", "шумит", "line 2 is not valid UTF-8"},
		{"windows-1252", "Köln", "line 2 is not valid UTF-8"},
		{"shift_jis", "東京", "line 2 is not valid UTF-8"},
		{"utf-16le", "loud", "line 1 has a NUL"},
		{"utf-16be", "loud", "line 1 has a NUL"},
	} {
		named, _ := htmlindex.Get(c.encoding)
		data, _ := named.NewEncoder().String("name,notes\nn1," + c.notes + "\n")
		if got := read(t, data, Options{Encoding: c.encoding}); got != "name=n1 notes="+c.notes {
			t.Errorf("as %s: %s", c.encoding, got)
		}
		got := read(t, data, Options{})
		if !strings.HasPrefix(got, "error: "+c.refusal) || !strings.Contains(got, "--encoding") {
			t.Errorf("%s without its name: %s", c.encoding, got)
		}
	}
}

func TestOnlyValidTextIsRead(t *testing.T) {
	for _, c := range []struct{ promise, data, encoding, want string }{
		{"a BOM decides", "\ufeffname,notes\nn1,Köln\n", "windows-1251", "name=n1 notes=Köln"},
		{"a BOM excuses no bad byte", "\ufeffname,notes\rn1,K\xf6ln\r", "", "error: line 2"},
		{"nor does a name", "name,notes\nn1,\x81\n", "shift_jis", "error: line 2 is not valid SHIFT_JIS"},
		{"a note may have a replacement character", "name,notes\nn1,a\ufffd\n", "", "name=n1 notes=a\ufffd"},
	} {
		if got := read(t, c.data, Options{Encoding: c.encoding}); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s", c.promise, got)
		}
	}
}

func TestEveryOfferedEncodingIsTaken(t *testing.T) {
	for _, e := range Encodings {
		if err := (Options{Encoding: e.Name}).Check(); err != nil {
			t.Error(err)
		}
	}
}
