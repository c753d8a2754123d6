package record

import "strings"

// These are Kubernetes' rules for labels and names. Its own functions use regular expressions, which took half of the time
// of checking a record. A test compares the two.

// IsWord reports whether a text is valid as a label's value. The empty text is.
func IsWord(text string) bool { return text == "" || len(text) <= 63 && isPart(text, true, "-_.") }

func isDNSName(text string) bool {
	for part := range strings.SplitSeq(text, ".") {
		if !isPart(part, false, "-") {
			return false
		}
	}
	return len(text) <= 253
}

func isLabelKey(text string) bool {
	domain, name, hasDomain := strings.Cut(text, "/")
	if !hasDomain {
		name = text
	}
	return name != "" && IsWord(name) && (!hasDomain || isDNSName(domain))
}

// isPart reports whether a text has only letters and digits, and between those the separators.
func isPart(text string, mayHaveCapitals bool, separators string) bool {
	for i := range len(text) {
		c := text[i]
		isAlphanumeric := 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || mayHaveCapitals && 'A' <= c && c <= 'Z'
		if !isAlphanumeric && (i == 0 || i == len(text)-1 || strings.IndexByte(separators, c) < 0) {
			return false
		}
	}
	return text != ""
}
