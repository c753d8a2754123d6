package console

import "testing"

func TestASentenceKeepsTheSpellingOfAName(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "",
		"updated r12-n07":                        "Updated r12-n07",
		"b03-n08; muster describe NAME says why": "b03-n08; muster describe NAME says why",
		"n1 waits for its join token":            "n1 waits for its join token",
	} {
		if got := sentence(text); got != want {
			t.Errorf("sentence(%q) = %q, want %q", text, got, want)
		}
	}
}
