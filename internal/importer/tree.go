package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/bounded"
)

// JSON and YAML both become trees of map[string]any, []any, string and nil. Every
// scalar is the text that was typed, so a serial 0123 and a zone no stay as they are.

const maxDepth = 100

var errTooDeep = errors.New("it is nested too deeply, or its aliases expand too far")

// A lineIndex has the line on which each object begins, as deep as a machine's can be.
type lineIndex map[uintptr]int

func (l lineIndex) add(object map[string]any, depth, line int) {
	if depth <= 2 {
		l[reflect.ValueOf(object).Pointer()] = line
	}
}

// locate adds an object's line to its description.
func (in *input) locate(object any, description string) string {
	if line := in.lines[reflect.ValueOf(members(object)).Pointer()]; line > 0 {
		return fmt.Sprintf("%s at line %d", description, line)
	}
	return description
}

// A treeParser has the state of one file that is being parsed.
type treeParser struct {
	sizeCounter
	lines lineIndex
	// JSON's decoder knows only offsets. text has this many line ends before this offset.
	text             string
	lineEnds, offset int
}

// lineAt takes offsets in rising order.
func (t *treeParser) lineAt(offset int) int {
	t.lineEnds += strings.Count(t.text[t.offset:offset], "\n")
	t.offset = offset
	return t.lineEnds + 1
}

// parseJSON returns each document, of which JSON Lines has many.
func parseJSON(text string, lines lineIndex) (documents []any, _ error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	t := treeParser{text: text, lines: lines}
	// More alone would not notice a stray closing bracket at the end.
	textFollows := func() bool {
		rest := text[decoder.InputOffset():]
		return strings.TrimSpace(rest[:min(len(rest), 4096)]) != ""
	}
	for textFollows() || decoder.More() {
		document, err := jsonValue(decoder, 0, &t)
		if err == nil {
			err = t.addDocument(document)
		}
		if isOverLimit(err) {
			return nil, err
		}
		if err != nil {
			return nil, describeJSONError(text, int(decoder.InputOffset()), err)
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// describeJSONError takes the offset after the last token that was read.
func describeJSONError(text string, offset int, err error) error {
	rest := strings.TrimLeft(text[offset:], " \t\n,:")
	_, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("it ends too soon, so the file may be cut")
	case isSyntax && strings.HasPrefix(rest, "/"):
		err = errors.New("JSON has no comments; remove them")
	}
	if isSyntax {
		offset = len(text) - len(rest)
	}
	return fmt.Errorf("it is not valid JSON: line %d: %w", lineAt(text, offset), err)
}

func jsonValue(decoder *json.Decoder, depth int, t *treeParser) (any, error) {
	token, err := decoder.Token()
	if err == nil {
		err = t.addValues(1)
	}
	switch {
	case err != nil || token == nil:
		return nil, err
	case depth > maxDepth:
		return nil, errTooDeep
	case token != json.Delim('{') && token != json.Delim('['):
		if _, closing := token.(json.Delim); closing {
			return nil, errors.New("a value is missing")
		}
		return fmt.Sprint(token), nil
	}

	object, list := map[string]any{}, []any{}
	if token == json.Delim('{') {
		t.lines.add(object, depth, t.lineAt(int(decoder.InputOffset())))
	}
	for decoder.More() {
		if len(object)+len(list) >= maxMachines {
			return nil, errTooManyMachines
		}
		var key any
		if token == json.Delim('{') {
			key, err = decoder.Token()
			if err != nil {
				return nil, err
			}
		}
		value, err := jsonValue(decoder, depth+1, t)
		if err != nil {
			return nil, err
		}
		if name, ok := key.(string); !ok {
			list = append(list, value)
		} else if err := addMember(object, name, value); err != nil {
			return nil, err
		}
	}
	_, err = decoder.Token() // the closing bracket
	if token == json.Delim('{') {
		return object, err
	}
	return list, err
}

func addMember(object map[string]any, key string, value any) error {
	if _, repeated := object[key]; repeated {
		return fmt.Errorf("the key %s is given twice", refusal.Quote(key))
	}
	object[key] = value
	return nil
}

func parseYAML(text string, lines lineIndex) (documents []any, _ error) {
	err := bounded.CheckYAML(text)
	if errors.Is(err, bounded.ErrLongList) {
		return nil, errTooManyMachines
	}
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	t := treeParser{sizeCounter: sizeCounter{nodesLeft: 10 * len(text)}, lines: lines}
	for {
		var node yaml.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		var document any
		if err == nil {
			document, err = yamlValue(node.Content[0], 0, &t)
		}
		if document != nil {
			err = t.addDocument(document)
		}
		if isOverLimit(err) {
			return nil, err
		}
		if err != nil {
			return nil, describeYAMLError(text, err)
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}

func describeYAMLError(text string, err error) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	// The alias is not quoted, because it may be a password that starts with *.
	if _, rest, isAlias := strings.Cut(problem, "unknown anchor '"); isAlias {
		alias, _, _ := strings.Cut(rest, "'")
		before, _, _ := strings.Cut(text, "*"+alias)
		problem = fmt.Sprintf("line %d: an unknown alias; quote a value that starts with *", lineAt(text, len(before)))
	}
	return errors.New("it is not valid YAML: " + problem)
}

// scriptValue matches what Python or JavaScript writes where JSON would have null, and a value with a comment after it.
var scriptValue = regexp.MustCompile(`^(None|nan|NaN|-?Infinity|undefined)$|\s/[/*]`)

func yamlValue(node *yaml.Node, depth int, t *treeParser) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	err := t.addNode(node)
	if err != nil {
		return nil, err
	}
	if node.Kind == yaml.AliasNode {
		value, err := yamlValue(node.Alias, depth+1, t)
		if object := members(value); object != nil {
			t.lines.add(object, depth, node.Line)
		}
		return value, err
	}
	children := make([]any, len(node.Content))
	for i, child := range node.Content {
		children[i], err = yamlValue(child, depth+1, t)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case node.Kind == yaml.SequenceNode:
		return children, nil
	case node.Kind == yaml.ScalarNode && node.Tag != "!!null":
		return node.Value, nil
	case node.Kind != yaml.MappingNode:
		return nil, nil
	}

	own, merged := map[string]any{}, map[string]any{}
	for i := 0; i+1 < len(children); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if node.Style == yaml.FlowStyle && key.Style != 0 && value.Style == 0 && scriptValue.MatchString(value.Value) {
			return nil, fmt.Errorf("line %d: the value of %s is a script's, and no data; write null, or quote it", value.Line, refusal.Quote(key.Value))
		}
		if key.Tag != "!!merge" {
			if err := addMember(own, key.Value, children[i+1]); err != nil {
				return nil, fmt.Errorf("line %d: %w", key.Line, err)
			}
			continue
		}
		sources := append(items(children[i+1]), children[i+1])
		for _, source := range slices.Backward(sources) { // the first one wins
			maps.Copy(merged, members(source))
		}
	}
	maps.Copy(merged, own)
	t.lines.add(merged, depth, node.Line)
	return merged, nil
}

// These read a tree. They return the zero value if it has another shape.

func members(tree any) map[string]any { object, _ := tree.(map[string]any); return object }

func items(tree any) []any { list, _ := tree.([]any); return list }

// at follows keys into a tree.
func at(tree any, keys ...string) any {
	for _, key := range keys {
		tree = members(tree)[key]
	}
	return tree
}

func textAt(tree any, keys ...string) string { text, _ := at(tree, keys...).(string); return text }

func hasKey(tree any, key string) bool { _, ok := members(tree)[key]; return ok }

func isListOfMappings(tree any) bool {
	return slices.ContainsFunc(items(tree), func(item any) bool { return len(members(item)) > 0 })
}
