package output

import (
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
		return encodeYAML(w, members)
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if err := writeYAMLMember(w, key, members[key]); err != nil {
			return err
		}
	}
	return nil
}

func writeYAMLMember(w io.Writer, key string, value json.RawMessage) error {
	var items []json.RawMessage
	notAList := json.Unmarshal(value, &items)
	if notAList != nil || len(items) == 0 {
		return encodeYAML(w, map[string]json.RawMessage{key: value})
	}
	fmt.Fprintln(w, key+":")
	for i := range items { // lists that follow each other are one list
		if err := encodeYAML(w, items[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

func encodeYAML(w io.Writer, value any) error {
	text, err := yaml.Marshal(value)
	if err != nil {
		return err
	}
	_, err = w.Write(text)
	return err
}
