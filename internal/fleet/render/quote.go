package render

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// freeText is a value that may have any characters, such as the serial that a machine reports. It prints itself quoted.
type freeText interface{ documentText | scriptText }

// documentText is free text in YAML or JSON.
type documentText string

func (t documentText) String() string { return quoteJSON(string(t)) }

// scriptText is free text in an iPXE script, which has no quoting.
type scriptText string

func (t scriptText) String() string { return quoteScript(string(t)) }

func percentEncode(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// harmlessInScript are the characters that mean nothing to iPXE, and end no word of a kernel line.
var harmlessInScript = strings.NewReplacer("%2F", "/", "%3A", ":", "%3D", "=", "%2C", ",", "%40", "@")

func quoteScript(text string) string { return harmlessInScript.Replace(percentEncode(text)) }

// quoteJSON escapes more than JSON needs: every character that means something in YAML, in Jinja or to a shell,
// except the space. So the result keeps a document's structure, and runs no command, even where a template has misplaced it.
func quoteJSON(text string) string {
	var b strings.Builder
	b.WriteByte('"')
	for i, r := range text {
		switch {
		case r == '\n':
			b.WriteString(`\n`)
		case r < ' ' || strings.ContainsRune("\"\\'#,[]{}$`;&|<>()*?!~\u007f\u0085\u2028\u2029", r) || r == ':' && strings.HasPrefix(text[i+1:], " "):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	b.WriteByte('"')
	return b.String()
}

// MarshalJSON quotes free text within a list or a map as it is quoted alone.
func (t documentText) MarshalJSON() ([]byte, error) { return []byte(t.String()), nil }

// unquoted returns a value's text as it is stored.
func unquoted(value any) string {
	if v := reflect.ValueOf(value); v.Kind() == reflect.String {
		return v.String()
	}
	return fmt.Sprint(value)
}

// quoteShell also ends the quotes after each brace, so that cloud-init's Jinja finds nothing to expand.
func quoteShell(text string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "{", "{''").Replace(text) + "'"
}

var errWordBreaksDocument = errors.New("a value that was passed through shell has characters that change the YAML or JSON around it; " +
	"put that command in a YAML block that begins with |, or, if the value has several lines, pass the whole command through json")

var harmlessWord = regexp.MustCompile(`^'[\w ./=@%+-]*'$`)

// checkShellWords makes sure that each word reaches its command intact. A shell's quotes mean nothing
// to YAML or JSON, so whether a word is safe depends on where the template has put it.
func (r *run) checkShellWords() error {
	file := r.output.String()
	var words []string
	for word := range r.shellWords {
		if !harmlessWord.MatchString(word) {
			words = append(words, word)
		}
	}
	if len(words) == 0 || strings.HasPrefix(file, "#!") {
		return nil
	}
	if err := r.spend(workPerYAMLMark * countYAMLMarks(file)); err != nil {
		return err
	}

	scalars, _ := r.scalarsOf(file)
	slices.SortFunc(words, func(a, b string) int { return len(b) - len(a) }) // one word may be a part of another
	areIntact, withoutWords := true, file
	for _, word := range words {
		if err := r.spend(0); err != nil {
			return err
		}
		areIntact = areIntact && strings.Count(scalars, word) >= strings.Count(file, word)
		withoutWords = strings.ReplaceAll(withoutWords, word, "word")
	}
	if areIntact {
		return nil
	}
	if _, isDocument := r.scalarsOf(withoutWords); isDocument {
		return errWordBreaksDocument
	}
	return r.spend(0) // it may only seem to be no document, because the time ran out
}

// countYAMLMarks counts the characters that can begin a value or a comment. The parser's memory grows with those.
func countYAMLMarks(file string) (count int) {
	for _, mark := range ",[{:?-#" {
		count += strings.Count(file, string(mark))
	}
	return count
}

// scalarsOf returns all the texts of a file, if that is YAML or JSON with a mapping at its top.
func (r *run) scalarsOf(file string) (_ string, isDocument bool) {
	var all strings.Builder
	var collect func(*yaml.Node)
	collect = func(n *yaml.Node) {
		all.WriteString(n.Value + "\x00")
		for _, child := range n.Content {
			collect(child)
		}
	}
	decoder := yaml.NewDecoder(timedReader{r, strings.NewReader(file)})
	for document := new(yaml.Node); decoder.Decode(document) == nil; document = new(yaml.Node) {
		isDocument = isDocument || len(document.Content) == 1 && document.Content[0].Kind == yaml.MappingNode
		collect(document)
	}
	return all.String(), isDocument
}

// A timedReader fails when its run's time is up. Nothing else can stop the YAML parser.
type timedReader struct {
	run  *run
	text io.Reader
}

func (t timedReader) Read(p []byte) (int, error) {
	if err := t.run.spend(0); err != nil {
		return 0, err
	}
	return t.text.Read(p)
}
