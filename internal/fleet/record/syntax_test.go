package record

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

func TestNamesAndLabelsAreValidJustIfKubernetesSaysSo(t *testing.T) {
	pieces := []string{"", "a", "Z", "7", "-", "_", ".", "/", " ", "\n", "é", strings.Repeat("x", 62), strings.Repeat("x", 251)}
	texts := []string{""}
	for range 4 {
		var longer []string
		for _, text := range texts {
			for _, piece := range pieces {
				longer = append(longer, text+piece)
			}
		}
		texts = longer
	}
	for _, text := range texts {
		ours := [3]bool{IsWord(text), isDNSName(text), isLabelKey(text)}
		theirs := [3]bool{content.IsLabelValue(text) == nil, content.IsDNS1123Subdomain(text) == nil, content.IsLabelKey(text) == nil}
		if ours != theirs {
			t.Fatalf("%q as a value, a name and a key is %v, want %v", text, ours, theirs)
		}
	}
}
