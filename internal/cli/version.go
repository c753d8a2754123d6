package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// versionTimeout is how long muster version waits for a daemon.
const versionTimeout = time.Second

// AddDaemonVersion makes the command version also print the daemon's version, on standard error.
// Whatever goes wrong with that, the command succeeds.
func AddDaemonVersion(root *cobra.Command) {
	cmd, _, _ := root.Find([]string{"version"})
	cmd.Short = "Print this program's version, and the daemon's if one answers at once"
	flags := session.AddConnectionFlags(cmd)

	cmd.PostRun = func(cmd *cobra.Command, _ []string) {
		ctx, cancel := context.WithTimeout(cmd.Context(), versionTimeout)
		defer cancel()
		type answer struct {
			text string
			err  error
		}
		// Even reading the settings can block, such as from a named pipe.
		answers := make(chan answer, 1)
		go func() {
			text, err := daemonVersion(ctx, cmd, flags)
			answers <- answer{text, err}
		}()
		got := answer{err: errNoAnswer}
		select {
		case got = <-answers:
		case <-ctx.Done():
		}

		p := output.NewPrinter(cmd, output.Table)
		if got.text != "" {
			p.Note(got.text)
		} else if got.err != nil && settings.Given(cmd, "servers")+settings.Given(cmd, "config") != "" {
			p.Note("The daemon's version is not known: " + token.Redact(got.err.Error()))
		}
	}
}

var errNoAnswer = errors.New("it did not answer within a second")

// daemonVersion returns nothing if no setting, data directory or login names a daemon.
func daemonVersion(ctx context.Context, cmd *cobra.Command, flags *pflag.FlagSet) (string, error) {
	file, err := session.SettingsFile(cmd)
	if err != nil || file+settings.Given(cmd, "servers") == "" && !session.HasLogin() {
		return "", err
	}
	s, err := session.Connect(cmd, flags)
	if err != nil {
		return "", err
	}
	defer s.Close()

	answer, err := s.GetVersion(ctx, new(musterv1.GetVersionRequest))
	switch status.Code(err) {
	case codes.OK:
		return "daemon " + answer.Version + " at " + s.DaemonAddress, nil
	case codes.DeadlineExceeded:
		return "", errNoAnswer
	default:
		return "", s.DescribeError(err)
	}
}
