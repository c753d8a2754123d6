package session

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/text/terminal"
)

// DescribeError turns a gRPC status into a message that says what to do. It returns other errors as they are.
func (s *Session) DescribeError(err error) error {
	call, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok {
		return err
	}
	switch message := call.GRPCStatus().Message(); {
	case call.GRPCStatus().Code() != codes.Unavailable:
		return errors.New(message)
	case strings.Contains(message, "does not look like a TLS handshake"):
		return fmt.Errorf("the daemon at %s has no TLS; if it runs with --dev, add --plaintext", s.DaemonAddress)
	case strings.Contains(message, "x509: "):
		_, cause, _ := strings.Cut(message, "x509: ")
		return fmt.Errorf("cannot verify the daemon at %s: %s; give its ca.crt as --ca-file, "+
			"and --server-name %s if you reach it by a name that it does not know",
			s.DaemonAddress, strings.TrimSuffix(cause, `"`), client.OwnName)
	case s.Config.Plaintext && strings.Contains(message, "server preface") && !strings.Contains(message, "HTTP/1.1"):
		return fmt.Errorf("the daemon at %s seems to use TLS; give its --data-dir, or --ca-file and --token-file",
			s.DaemonAddress)
	case strings.Contains(message, "health check"):
		return fmt.Errorf("the daemon at %s is not ready, or that is not its gRPC port; see its log", s.DaemonAddress)
	case strings.Contains(message, "HTTP/1.1"):
		return fmt.Errorf("%s does not speak gRPC; give the daemon's gRPC port, which is usually 7440", s.DaemonAddress)
	case strings.Contains(message, "connection refused"):
		return fmt.Errorf("no daemon answers at %s; start one with muster serve, or give --servers", s.DaemonAddress)
	default:
		return fmt.Errorf("the daemon at %s is unavailable: %s", s.DaemonAddress, message)
	}
}

// DescribeErrorOf also names the machine that an error is about, unless the message begins with that name.
func (s *Session) DescribeErrorOf(name string, err error) error {
	err = s.DescribeError(err)
	if strings.HasPrefix(err.Error(), name+" ") {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// IsAboutOneRecord reports whether the daemon has refused only this record, so that it is worth trying the others.
func IsAboutOneRecord(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.Aborted, codes.FailedPrecondition:
		return true
	default:
		return false
	}
}

// IsTemporary reports whether an error is one of a daemon that is stopping, away or busy.
func IsTemporary(err error) bool {
	temporary := []codes.Code{codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.ResourceExhausted}
	return slices.Contains(temporary, status.Code(err))
}

// An errorWithNotes is the error of a command that has closing notes. PrintError prints them after the error.
type errorWithNotes struct {
	error
	notes []string
}

func (e errorWithNotes) Unwrap() error { return e.error }

// PrintError prints a command's error, without any secret or control character that it quotes.
func PrintError(w io.Writer, err error) {
	for line := range strings.Lines(token.Redact(err.Error()) + "\n") {
		fmt.Fprint(terminal.Writer(w), "error: ", line)
	}
	if noted, ok := errors.AsType[errorWithNotes](err); ok {
		output.Printer{Notes: terminal.Writer(w)}.Note(noted.notes...)
	}
}
