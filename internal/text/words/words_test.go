package words

import (
	"strings"
	"testing"
)

func TestNumbersAndListsReadAsEnglish(t *testing.T) {
	for got, want := range map[string]string{
		Count(1, "machine"):                     "1 machine",
		Count(0, "machine"):                     "0 machines",
		Count(2, "authority"):                   "2 authorities",
		Count(2, "address"):                     "2 addresses",
		FirstN(strings.Fields("a b c d e")):     "a, b, c, d, e",
		FirstN(strings.Fields("a b c d e f g")): "a, b, c, d, e and 2 more",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
