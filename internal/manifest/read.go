package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sourcegraph/conc/iter"
	"go.yaml.in/yaml/v3"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/decode"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var fileLimit = bounded.Limit{Bytes: 128 << 20, Advice: "split it"}

// A Document is one manifest of a file.
type Document struct {
	*musterv1.Manifest
	// MayBeCut is set for the last one of a file that ends within a line of YAML.
	MayBeCut bool

	file  string
	lines []fieldLine
}

type fieldLine struct {
	path string
	line int
}

// Locate returns FILE:LINE for a field such as addresses[0].address, or for the nearest one around it that is given.
func (d *Document) Locate(path string) string {
	for ; path != ""; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
		if i := slices.IndexFunc(d.lines, func(f fieldLine) bool { return f.path == path }); i >= 0 {
			return fmt.Sprintf("%s:%d", d.file, d.lines[i].line)
		}
	}
	return d.Location
}

// A file is one input, and what has been read from it.
type file struct {
	path string
	// isFound is set if it was found in a directory, and not named.
	isFound   bool
	documents []*Document
	// included has the absolute paths of the files that its profiles give.
	included []string
	problems refusal.Fields
	// values counts what has been read, since a few aliases can stand for any amount.
	values int
}

// Read returns the manifests in files and directories, and in stdin for "-". It fails unless all of them are sound.
func Read(paths []string, stdin io.Reader) (all []*Document, _ error) {
	var files []*file
	for _, path := range paths {
		found, err := find(path, false)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s has no .yaml, .yml or .json file; check the path", path)
		}
		files = append(files, found...)
	}
	seen := map[string]bool{}
	files = slices.DeleteFunc(files, func(f *file) bool {
		path := absolute(f.path)
		isRepeated := seen[path]
		seen[path] = true
		return isRepeated
	})
	iter.ForEach(files, func(f **file) { (*f).read(stdin) })

	included := map[string]bool{}
	for _, f := range files {
		for _, path := range f.included {
			included[path] = true
		}
	}
	var bad refusal.Fields
	for _, f := range files {
		if !f.isFound || len(f.documents) > 0 || !included[absolute(f.path)] { // user-data is often called x.yaml
			all, bad = append(all, f.documents...), append(bad, f.problems...)
		}
	}
	if len(bad) > 0 {
		return nil, bad.Err(refusal.Invalid)
	}
	return all, nil
}

func absolute(path string) string {
	whole, _ := filepath.Abs(path) // without a working directory, reading a relative path fails too
	return whole
}

// find returns the files at a path. It follows links, since whatever it passed over would be pruned.
func find(path string, isFound bool) (files []*file, _ error) {
	if path == "-" && !isFound {
		return []*file{{path: path}}, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && isFound && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
		return nil, nil
	case !info.IsDir():
		return []*file{{path: path, isFound: isFound}}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("the directory %s is empty, as after a checkout that has failed; fill it, or remove it", path)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		found, err := find(filepath.Join(path, entry.Name()), true)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

func (f *file) name() string {
	if f.path == "-" {
		return "stdin"
	}
	return filepath.ToSlash(f.path)
}

func (f *file) read(stdin io.Reader) {
	var data []byte
	var err error
	if f.path == "-" {
		data, err = fileLimit.ReadAll(stdin)
	} else {
		data, err = fileLimit.ReadFile(f.path)
	}
	if err == nil {
		err = f.parse(decode.Text(data, decode.Unicode))
	}
	if err != nil {
		f.problems.Add(f.name(), "%s", strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), f.path+": "))
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// withYAMLEscapes rewrites a string of JSON. The parser, which knows each value's line, lacks \/ and surrogate pairs.
func withYAMLEscapes(quoted []byte) []byte {
	var text string
	_ = json.Unmarshal(quoted, &text) // it is valid
	return strconv.AppendQuote(nil, text)
}

func (f *file) parse(text []byte) error {
	if err := bounded.CheckYAML(text); err != nil {
		return err
	}
	if json.Valid(text) {
		text = jsonString.ReplaceAllFunc(text, withYAMLEscapes)
	}
	endsInBracket := false
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); !f.problems.Full(); {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		root := document.Content[0]
		endsInBracket = root.Style&yaml.FlowStyle != 0
		switch {
		case root.Kind == yaml.SequenceNode:
			for _, item := range root.Content {
				f.readDocument(item)
			}
		case root.Tag != "!!null":
			f.readDocument(root)
		}
	}
	switch {
	case len(f.problems) > 0:
		return nil
	case len(f.documents) == 0:
		return errors.New("it has no manifest, and may have been emptied by accident; to prune what it had, delete the file")
	case bytes.Count(text, []byte(exportStart)) > bytes.Count(text, []byte(exportEnd)):
		return errors.New("it is an export that lacks its end, so it may be cut; export again, or if it is whole, remove its first comment")
	}
	f.documents[len(f.documents)-1].MayBeCut = !endsInBracket && !bytes.HasSuffix(text, []byte("\n"))
	return nil
}
