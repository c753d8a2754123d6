// Package refusal defines the error for a request that the daemon understood and rejected. The message names the
// thing, the value, and how to fix the problem.
package refusal

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"google.golang.org/protobuf/proto"
)

// A Kind is the category of a refusal, for programs to act on.
type Kind int

// The kinds of refusal.
const (
	Invalid         Kind = iota + 1 // the request is wrong, whatever is stored
	NotFound                        // it names something that does not exist
	Taken                           // a unique value belongs to another record
	Stale                           // the record has changed since it was read
	WrongState                      // the record's state does not allow it
	Unauthenticated                 // the caller has no valid token
	Forbidden                       // the caller's token does not permit the request
	TooFrequent                     // the caller must wait a second, and send it again
	Unfinished                      // a machine was sent a command, and the result has not been seen
	Unavailable                     // something that the daemon depends on has failed, and the caller may try again
)

// UnfinishedReason is the reason in the ErrorInfo of a status of the kind Unfinished.
const UnfinishedReason = "UNFINISHED"

// Error is a refusal. It means that the request changed nothing, except that a power command says how far it got.
type Error struct {
	Kind    Kind
	Message string
	Fields  Fields // the fields with problems, if any; Message repeats them
	// Detail, if it is not nil, goes into the status for programs to read.
	Detail proto.Message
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

// Join returns several refusals as one, of the first one's kind. It returns nil if there are none.
func Join(all []error) error {
	if len(all) == 0 {
		return nil
	}
	first, isRefusal := errors.AsType[*Error](all[0])
	if !isRefusal {
		return all[0]
	}
	return &Error{Kind: first.Kind, Message: listed(all, error.Error), Fields: first.Fields}
}

// listed gives a line to each of the first maxFields problems, and counts the others.
func listed[T any](problems []T, line func(T) string) string {
	var lines []string
	for _, problem := range problems[:min(len(problems), maxFields)] {
		lines = append(lines, line(problem))
	}
	if more := len(problems) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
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

// Add appends a problem.
func (f *Fields) Add(path, format string, args ...any) {
	*f = append(*f, Field{path, fmt.Sprintf(format, args...)})
}

// Full reports whether f has reached the number of problems that one refusal can show.
func (f Fields) Full() bool { return len(f) >= maxFields }

// Err returns the problems as one refusal, or nil if there are none.
func (f Fields) Err(kind Kind) error {
	if len(f) == 0 {
		return nil
	}
	message := listed(f, func(field Field) string { return field.Path + ": " + field.Problem })
	return &Error{Kind: kind, Message: message, Fields: f[:min(len(f), maxFields)]}
}

// Quote makes a user's text safe to show in a message. It escapes the text, and truncates it if it is long.
func Quote(text string) string {
	const maxLength = 100
	if len(text) > maxLength {
		return fmt.Sprintf("%.*q…", maxLength, text)
	}
	return strconv.Quote(text)
}

// Suggest returns advice for a word that is not one of the known ones: the closest known word if there is a clear
// match, or else the whole list.
func Suggest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best, bestDistance := "", min(3, len(word)/2+1)
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		} else if d == bestDistance {
			best = "" // two words are equally close, so suggest neither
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
