package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"
)

// writeYAML converts a JSON object. It converts the items of its lists one by one, because the library needs fifty
// times the size of what it is given, and an import's report has an item for each of 200,000 rows.
func writeYAML(w io.Writer, object []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return err
	}
	if len(members) == 0 {
		return convertToYAML(w, object)
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if err := writeYAMLMember(w, key, members[key]); err != nil {
			return err
		}
	}
	return nil
}

func writeYAMLMember(w io.Writer, key string, value []byte) error {
	var items []json.RawMessage
	notAList := json.Unmarshal(value, &items)
	if notAList != nil || len(items) == 0 {
		return convertToYAML(w, fmt.Appendf(nil, "{%q: %s}", key, value))
	}
	for i, item := range items {
		if err := writeYAMLItem(w, key, item, i == 0); err != nil {
			return err
		}
	}
	return nil
}

// writeYAMLItem writes one item of the list under a top-level key, after the key if it is the first.
func writeYAMLItem(w io.Writer, key string, item []byte, first bool) error {
	text, err := yaml.JSONToYAML(fmt.Appendf(nil, "{%q: [%s]}", key, item))
	if err != nil {
		return err
	}
	if !first {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	_, err = w.Write(text)
	return err
}

func convertToYAML(w io.Writer, data []byte) error {
	text, err := yaml.JSONToYAML(data)
	if err != nil {
		return err
	}
	_, err = w.Write(text)
	return err
}
