package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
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

// parseJSON returns each document, of which JSON Lines has many.
func parseJSON(text string) (documents []any, _ error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var t sizeCounter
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
		if errors.Is(err, io.EOF) {
			err = errors.New("it ends too soon")
		}
		if isOverLimit(err) {
			return nil, err
		}
		if err != nil {
			return nil, fmt.Errorf("it is not valid JSON: line %d: %w", lineAt(text, int(decoder.InputOffset())), err)
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func jsonValue(decoder *json.Decoder, depth int, t *sizeCounter) (any, error) {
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

func parseYAML(text string) (documents []any, _ error) {
	err := bounded.CheckYAML(text)
	if errors.Is(err, bounded.ErrLongList) {
		return nil, errTooManyMachines
	}
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	t := sizeCounter{nodesLeft: 10 * len(text)}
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
			// An unquoted password that starts with * would be quoted as an unknown anchor, so that part is cut off.
			problem, _, _ := strings.Cut(err.Error(), "anchor '")
			problem = strings.Replace(problem, "unknown ", "an unknown alias; quote a value that starts with *", 1)
			return nil, errors.New("it is not valid YAML: " + problem)
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}

func yamlValue(node *yaml.Node, depth int, t *sizeCounter) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	err := t.addNode(node)
	if err != nil {
		return nil, err
	}
	if node.Kind == yaml.AliasNode {
		return yamlValue(node.Alias, depth+1, t)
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
		if key := node.Content[i]; key.Tag != "!!merge" {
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
