package record

import (
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/api/validate/content"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Fold puts an id or a cluster into the form in which it is compared.
func Fold(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// FoldName does the same for a DNS name.
func FoldName(s string) string { return strings.TrimSuffix(Fold(s), ".") }

// Names returns a record's name, and then its aliases.
func Names(in *musterv1.Instance) []string { return append([]string{in.Name}, in.Aliases...) }

// IsName reports whether a record may have this name.
func IsName(name string) bool { return isDNSName(FoldName(name)) }

// ShortName returns the first label of a dotted name. It returns any other name as it is, and an IP too.
func ShortName(name string) (short string, dotted bool) {
	short, _, dotted = strings.Cut(name, ".")
	if !dotted {
		return name, false
	}
	if _, isIP := ParseIP(name); isIP {
		return name, false
	}
	return short, true
}

var (
	notInWord = regexp.MustCompile(`[^A-Za-z0-9_.]+`)
	notInName = regexp.MustCompile(`[^a-z0-9.]+`)
)

// slug turns a display name, such as "PowerEdge™ R660", into a value that is likely to be valid.
func slug(value string, unwanted *regexp.Regexp) string {
	value = unwanted.ReplaceAllString(value[:min(len(value), maxText)], "-")
	value = strings.TrimLeft(value, "-_.")
	return strings.TrimRight(value[:min(len(value), content.LabelValueMaxLength)], "-_.")
}

// PlainName turns lower-case text into what may be used in a name. The result may be empty.
func PlainName(text string) string { return slug(text, notInName) }

// plainLetters has the Latin letters that Unicode does not split into a plain letter and an accent.
var plainLetters = strings.NewReplacer(
	"ß", "ss", "ẞ", "SS", "æ", "ae", "Æ", "Ae", "œ", "oe", "Œ", "Oe", "þ", "th", "Þ", "Th", "ĳ", "ij", "Ĳ", "IJ",
	"ł", "l", "Ł", "L", "ø", "o", "Ø", "O", "đ", "d", "Đ", "D", "ð", "d", "Ð", "D",
	"ħ", "h", "Ħ", "H", "ŧ", "t", "Ŧ", "T", "ŋ", "n", "Ŋ", "N", "ı", "i", "ə", "a", "Ə", "A",
)

// PlainWord turns a display name into a valid label value, by dropping accents and punctuation.
// It returns "" rather than drop letters or cut the word short, which could give two zones the same name.
func PlainWord(display string) string {
	plain := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, plainLetters.Replace(norm.NFD.String(display)))
	dropsLetters := strings.ContainsFunc(plain, func(r rune) bool {
		return r > unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
	})
	word := strings.Trim(notInWord.ReplaceAllString(plain, "-"), "-_.")
	if dropsLetters || len(word) > content.LabelValueMaxLength {
		return ""
	}
	return word
}
