// Package refusal is the error for a request that was understood and turned
// down. Its message names the thing, the value and the way out.
package refusal

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A Kind is what a program needs to know about a refusal.
type Kind int

// The kinds of refusal.
const (
	Invalid         Kind = iota + 1 // the request is wrong, whatever is stored
	NotFound                        // it names something that does not exist
	Taken                           // a unique value belongs to another record
	Stale                           // the record has changed since it was read
	WrongState                      // the record's state does not allow it
	Unauthenticated                 // the caller has no token that works
	Forbidden                       // the caller's token does not reach that far
)

// Error is a refusal. Nothing was changed.
type Error struct {
	Kind    Kind
	Message string
	Fields  Fields // the fields at fault, if any; Message repeats them
}

func (e *Error) Error() string { return e.Message }

// New returns a refusal that is about no particular field.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// OfField returns a refusal that is about one field.
func OfField(kind Kind, path, format string, args ...any) error {
	var fields Fields
	fields.Add(path, format, args...)
	return fields.Err(kind)
}

// A Field is one problem with one field, which is named by its JSON path.
type Field struct {
	Path    string
	Problem string
}

// Fields collects problems, so that they can be reported all at once.
type Fields []Field

// maxFields keeps a refusal small enough for the header that carries a gRPC status.
const maxFields = 50

// Add notes a problem.
func (f *Fields) Add(path, format string, args ...any) {
	*f = append(*f, Field{path, fmt.Sprintf(format, args...)})
}

// Full reports whether there are as many problems as a refusal shows.
func (f Fields) Full() bool { return len(f) >= maxFields }

// Err returns the problems as one refusal, or nil if there are none.
func (f Fields) Err(kind Kind) error {
	if len(f) == 0 {
		return nil
	}
	shown := f[:min(len(f), maxFields)]
	lines := make([]string, len(shown))
	for i, field := range shown {
		lines[i] = field.Path + ": " + field.Problem
	}
	if more := len(f) - len(shown); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return &Error{Kind: kind, Message: strings.Join(lines, "\n"), Fields: shown}
}

// Quote makes a user's text safe to show in a message: escaped, and short.
func Quote(text string) string {
	const most = 100
	if len(text) > most {
		return fmt.Sprintf("%.*q…", most, text)
	}
	return fmt.Sprintf("%q", text)
}

// Suggest returns the way out for a word that is not one of the known ones.
func Suggest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best, bestDistance := "", min(3, len(word)/2+1)
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		} else if d == bestDistance {
			best = "" // a guess between two would be as likely to mislead
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("did you mean %q?", best)
	case len(known) == 0:
		return "remove it"
	default:
		return "use one of " + strings.Join(known, ", ")
	}
}
