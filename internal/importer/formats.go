package importer

import (
	"bytes"
	"errors"
	"fmt"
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
		if err := in.decode(r.encoding); err != nil {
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
	if strings.HasPrefix(in.text, "```") && !r.hasHeader(in.text) && !r.isAligned(in) {
		return nil, errors.New("it starts with ```, as a Markdown code block does; remove that line and the closing one")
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
