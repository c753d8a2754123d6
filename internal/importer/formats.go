package importer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A format is one kind of file.
type format struct {
	// name is its value of --format.
	name string
	// isTree is true for JSON and YAML. Such a format gets its input parsed.
	isTree bool
	// matches reports whether a file looks like this format. It is asked only if the earlier formats have said no.
	matches func(*reader, *input) bool
	read    func(*reader, *input) (*sheet, error)
}

// formats has the most specific first. To add one, write its two functions, and list it here.
var formats = []format{
	{"xlsx", false, isWorkbook, (*reader).readWorkbook},
	{"ansible", false, (*reader).isAnsible, (*reader).readAnyAnsible},
	{"metal3", true, hasKind("BareMetalHost"), readMetal3},
	{"tinkerbell", true, hasKind("Hardware"), readTinkerbell},
	{"nodes", true, isNodes, readNodes},
	{"netbox", true, isNetBox, readNetBox},
	{"maas", true, isMAAS, readMAAS},
	{"muster", true, isRecords, readRecords},
	{"csv", false, (*reader).isDelimited, (*reader).readDelimited},
	{"columns", false, (*reader).isAligned, (*reader).readAligned},
}

// FormatNames lists the values of --format.
func FormatNames() string {
	var names []string
	for _, f := range formats {
		names = append(names, f.name)
	}
	return strings.Join(names, ", ")
}

func isWorkbook(_ *reader, in *input) bool { return bytes.HasPrefix(in.data, []byte("PK\x03\x04")) }

// readAnyFormat reads the format that --format names, or else the first that matches.
func (r *reader) readAnyFormat(in *input) (*sheet, error) {
	if !isWorkbook(r, in) {
		if err := in.decode(r.encoding, r.Encoding); err != nil {
			return nil, err
		}
		if err := in.checkYAMLExport(); err != nil {
			return nil, err
		}
		if strings.TrimSpace(in.text) == "" {
			return &sheet{format: "an empty file"}, nil
		}
	}
	if r.Uploaded {
		return r.readUploaded(in)
	}
	f, err := r.format, error(nil)
	if f == nil {
		f, err = r.recognise(in)
	} else if f.isTree {
		err = in.parse()
	}
	if err != nil {
		return nil, err
	}
	return f.read(r, in)
}

func (r *reader) readUploaded(in *input) (*sheet, error) {
	switch {
	case isWorkbook(r, in):
		return r.readWorkbook(in)
	case r.isDelimited(in):
		return r.readDelimited(in)
	default:
		return nil, errors.New("it is not an .xlsx or CSV file with a header that muster knows; " +
			"name its columns, or use muster import for other formats")
	}
}

func (r *reader) recognise(in *input) (*format, error) {
	isTree, err := r.parseIfTree(in)
	if err != nil {
		return nil, err
	}
	isTable := func() bool { return r.hasHeader(in.text) || r.isAligned(in) }
	if strings.HasPrefix(in.text, "```") && !isTable() {
		return nil, errors.New("it starts with ```, as a Markdown code block does; remove that line and the closing one")
	}
	line := treeLine.FindStringIndex(in.start())
	if !isTree && line != nil && !looksLikeINI(in) && !isTable() {
		return nil, fmt.Errorf("line %d is JSON or YAML, but line 1 is not; remove what comes before the data", lineAt(in.text, line[0]))
	}
	for i, f := range formats {
		if (f.isTree == isTree || f.name == "ansible") && f.matches(r, in) { // an inventory may be INI or YAML
			return &formats[i], nil
		}
	}
	if isTree {
		return nil, fmt.Errorf("it is JSON or YAML of no known format; muster reads these, which --format names: %s", FormatNames())
	}
	_, err = r.findDelimiter(in.text)
	return nil, err
}

// An input is a file on its way to a format's reader.
type input struct {
	ctx  context.Context
	data []byte
	// text is set by decode. It has Unix line ends, and none of the invisible characters that come with pasted cells.
	text string
	// documents and machines are set by parse. machines has what each document lists, or else the document itself.
	documents, machines []any
	lines               lineIndex
	isJSON              bool
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// start is as much of the text as it takes to tell its format.
func (in *input) start() string { return in.text[:min(len(in.text), 64<<10)] }

var (
	yamlStart = regexp.MustCompile(`\A(\s*#.*\n|\s*\n)*\s*(---|%YAML|- |-\n|[\[{]|["']?[\w.-]+["']?:\s)`)
	// treeLine matches a line that opens a block of YAML, or that has a key of JSON.
	treeLine = regexp.MustCompile(`(?m)^([ -]*\w+:|- \w+: .*|[ \t\[{]*"[\w.-]+"\s*:.*)$`)
	// jsonStart also matches YAML in brackets, and JSON that begins with a comment.
	jsonStart = regexp.MustCompile(`\A(\s*//.*\n|\s*/\*(?s:.*?)\*/)*\s*(\{|\[\s*[\]{/])`)
	// jsonLine matches a line that has a key of JSON. In a table's cell, the quotes would be doubled.
	jsonLine = regexp.MustCompile(`(?m)^[\s\[{]*"[\w.-]+"\s*:`)
)

// parse reads the text as JSON or YAML, unless that has been done.
func (in *input) parse() (err error) {
	if in.documents != nil {
		return nil
	}
	in.lines = lineIndex{}
	if jsonStart.MatchString(in.start()) {
		err = in.parseBrackets()
	} else {
		in.documents, err = parseYAML(in.text, in.lines)
	}
	for _, document := range in.documents {
		list, err := machinesOf(document)
		if err != nil {
			return err
		}
		in.machines = append(in.machines, list...)
	}
	return err
}

// parseBrackets reads JSON, or else YAML in brackets. If it is neither, its keys tell which error is of use.
func (in *input) parseBrackets() (err error) {
	in.documents, err = parseJSON(in.text, in.lines)
	in.isJSON = err == nil
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); !isSyntax {
		return err
	}
	documents, yamlErr := parseYAML(in.text, in.lines)
	if yamlErr != nil && jsonLine.MatchString(in.start()) {
		return err
	}
	in.documents = documents
	return yamlErr
}

// parseIfTree parses the text if it is JSON or YAML.
func (r *reader) parseIfTree(in *input) (isTree bool, _ error) {
	switch {
	case jsonStart.MatchString(in.start()):
		return true, in.parse()
	case !yamlStart.MatchString(in.start()) || looksLikeINI(in):
		return false, nil
	}
	// A table with a title such as "Site: Frankfurt" starts like YAML too.
	err := in.parse()
	if err == nil && !isTitle(in.documents) || err != nil && !r.hasHeader(in.text) {
		return true, err
	}
	in.documents, in.machines = nil, nil
	return false, nil
}

// hasHeader reports whether text that is not valid YAML has a table's header. A key such as "macs:" does not count.
func (r *reader) hasHeader(text string) bool {
	_, err := r.findDelimiter(treeLine.ReplaceAllString(text[:min(len(text), 1<<20)], ""))
	return err == nil
}

// isTitle reports whether YAML is just "Key: text", where the text may be a whole table.
func isTitle(documents []any) bool {
	top, _ := append(documents, nil)[0].(map[string]any)
	for key, value := range top {
		if _, isText := value.(string); isText && len(top) == 1 && !slices.Contains([]string{"name", "id"}, key) {
			return true
		}
	}
	return false
}

// machinesOf returns the machines that a document lists, or else the document itself.
func machinesOf(document any) ([]any, error) {
	list, isList := document.([]any)
	for _, key := range []string{"instances", "results", "items"} {
		if !hasKey(document, key) {
			continue
		}
		list, isList = items(at(document, key)), true
		if list == nil && at(document, key) != nil {
			return nil, fmt.Errorf("its %s must be a list", key)
		}
	}
	if !isList {
		return []any{document}, nil
	}
	return list, nil
}

// someHave reports whether any of some trees has a key.
func someHave(trees []any, key string) bool {
	return slices.ContainsFunc(trees, func(tree any) bool { return hasKey(tree, key) })
}
