package bounded

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestInputIsReadWholeUpToTheLimit(t *testing.T) {
	for _, size := range []int{0, 1, 64 << 10, 1 << 20, 1<<20 + 1} {
		data := bytes.Repeat([]byte("abcdefg"), size)[:size]
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		for source, read := range map[string]func() ([]byte, error){
			"a file":   func() ([]byte, error) { return Settings.ReadFile(path) },
			"a pipe":   func() ([]byte, error) { return Settings.ReadAll(iotest.HalfReader(bytes.NewReader(data))) },
			"the rest": func() ([]byte, error) { return Settings.ReadRest(data[:size/2], bytes.NewReader(data[size/2:])) },
		} {
			got, err := read()
			if size > 1<<20 && (err == nil || !strings.Contains(err.Error(), "limit of 1 MiB")) {
				t.Errorf("%s of %d bytes: %v", source, size, err)
			}
			if size <= 1<<20 && (err != nil || !bytes.Equal(got, data)) {
				t.Errorf("%s of %d bytes gave %d (%v)", source, size, len(got), err)
			}
		}
	}
}

func TestAFailedReadIsNotTheEnd(t *testing.T) {
	for _, failure := range []error{os.ErrClosed, io.ErrUnexpectedEOF} {
		_, err := Settings.ReadAll(io.MultiReader(strings.NewReader("a"), iotest.ErrReader(failure)))
		if !errors.Is(err, failure) {
			t.Errorf("got %v, want %v", err, failure)
		}
	}
}

func TestYAMLIsMeasuredWithoutParsingIt(t *testing.T) {
	const record = "- name: n\n  addresses:\n  - address: a\n  - address: b\n  zone: z\n"
	for _, c := range []struct {
		shape, text string
		want        error
	}{
		{"200,000 records", "instances:\n" + strings.Repeat(record, 200_000) + "totalSize: 200000\n", nil},
		{"200,000 documents", strings.Repeat("---\nname: n\nzone: z\nrack: r\n", 200_000), nil},
		{"200,000 objects over lines", "[\n" + strings.Repeat(" {\n  name: n,\n },\n", 200_000) + "]", nil},
		{"200,000 objects in a line", "[" + strings.Repeat("{a: b, c: d, e: f, g: h},", 200_000) + "]", nil},
		{"comments and blank lines", strings.Repeat("# a, b\n\n", 600_000), nil},
		{"a long list", strings.Repeat(record, 600_000), ErrLongList},
		{"a long mapping", "all:\n hosts:\n" + strings.Repeat("  n:\n", 600_000), ErrLongList},
		{"a long list in a line", "a: [" + strings.Repeat("{a: b, c: d},", 600_000) + "]", ErrLongList},
		{"many short lists", strings.Repeat("- ["+strings.Repeat("a,", 1000)+"]\n", 12_000), ErrTooManyValues},
	} {
		if err := CheckYAML(c.text); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", c.shape, err, c.want)
		}
	}
}
