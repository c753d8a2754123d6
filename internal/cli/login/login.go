// Package login has the commands for people who sign in through an OpenID provider.
package login

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// loginTimeout is how long muster login waits for the person.
const loginTimeout = 15 * time.Minute

// Command returns muster login.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "login",
		Short:   "Sign in through your company's identity provider",
		Long:    "Later commands use the session, unless they are given a token or another server.",
		Example: "  muster login --server muster.example.com --ca-file ca.crt",
	}
	noBrowser := cmd.Flags().Bool("no-browser", false, "only print the link, and ask for its code, as over SSH")

	return session.UncheckedCommand(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		if s.Credential == session.FromSettings {
			return errors.New("a flag, a variable or --config gives a token, which would be used instead of the session; remove it")
		}
		page, err := s.GetLoginPage(ctx, new(musterv1.GetLoginPageRequest))
		if status.Code(err) == codes.Unimplemented {
			return errors.New("the daemon is older than this program; upgrade the daemon first")
		} else if err != nil {
			return err
		}
		if !strings.HasPrefix(page.Url, "https://") { // the system would open anything
			return fmt.Errorf("the daemon's page %q is not an https address", page.Url)
		}
		started, err := signIn(ctx, s, page.Url, cmd.InOrStdin(), !*noBrowser && os.Getenv("SSH_CONNECTION") == "")
		if err != nil {
			return err
		}
		if err := s.SaveLogin(started.Secret); err != nil {
			return err
		}
		if s.Credential == session.FromLogin {
			_, _ = s.Logout(ctx, new(musterv1.LogoutRequest)) // the earlier session has usually ended
		}
		if local, _ := settings.FindClientFile(""); local != "" && settings.Given(cmd, "servers") != "" {
			s.NoteAtEnd("note: without --server, commands still go to this machine's own daemon, because of " + local)
		}
		started.Secret = ""
		return s.PrintResult(started, fmt.Sprintf("Signed in as %s, with %s.", started.Person, strings.Join(started.Grants, ", ")))
	})
}

// An outcome ends the wait for a code.
type outcome struct {
	started *musterv1.Session
	err     error
}

// signIn takes the code from the terminal, or from a browser on this machine. The verifier never leaves this process
// before that, so the code is of no use to anyone else.
func signIn(ctx context.Context, s *session.Session, page string, stdin io.Reader, useBrowser bool) (*musterv1.Session, error) {
	verifier := oauth2.GenerateVerifier()
	page += "?challenge=" + oauth2.S256ChallengeFromVerifier(verifier)
	redeem := func(code string) outcome {
		started, err := s.Login(ctx, &musterv1.LoginRequest{Code: strings.TrimSpace(code), Verifier: verifier})
		return outcome{started, err}
	}
	done := make(chan outcome, 2) // a code works once, and the terminal is read once

	if useBrowser {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("%w; use --no-browser", err)
		}
		server := &http.Server{Handler: codeHandler(redeem, done), ReadHeaderTimeout: time.Minute}
		go func() { _ = server.Serve(listener) }() // the terminal still takes the code
		defer server.Close()
		useBrowser = openBrowser(fmt.Sprintf("%s&port=%d", page, listener.Addr().(*net.TCPAddr).Port)) == nil
	}
	if useBrowser {
		s.Note("Sign in with the browser that is opening, or else:")
	}
	s.Note("Open this link in any browser, and paste its code here.", "", "  "+page, "")
	go func() {
		code, _ := bufio.NewReader(stdin).ReadString('\n')
		if strings.TrimSpace(code) != "" {
			done <- redeem(code)
		} else if !useBrowser {
			done <- outcome{err: errors.New("no code was given; run muster login again")}
		}
	}()

	select {
	case o := <-done:
		return o.started, o.err
	case <-time.After(loginTimeout):
		return nil, errors.New("nobody has signed in; run muster login again")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// codeHandler goes on waiting after a wrong code, since any program on this machine can send one.
func codeHandler(redeem func(code string) outcome, done chan<- outcome) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("code") {
			http.NotFound(w, r)
			return
		}
		o := redeem(r.URL.Query().Get("code"))
		if o.err != nil {
			http.Error(w, status.Convert(o.err).Message(), http.StatusBadRequest)
			return
		}
		const text = "You are signed in, and can close this tab.\n"
		w.Header().Set("Content-Length", fmt.Sprint(len(text))) // so that the page is whole when the command ends
		_, _ = io.WriteString(w, text)
		_ = http.NewResponseController(w).Flush()
		done <- o
	}
}

func openBrowser(url string) error {
	command := []string{"xdg-open"}
	switch {
	case os.Getenv("BROWSER") != "":
		command = []string{os.Getenv("BROWSER")}
	case runtime.GOOS == "darwin":
		command = []string{"open"}
	case runtime.GOOS == "windows":
		command = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	return exec.Command(command[0], append(command[1:], url)...).Start()
}

// LogoutCommand returns muster logout.
func LogoutCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logout", Short: "End the session of muster login"}
	return session.UncheckedCommand(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		if s.Credential != session.FromLogin {
			return fmt.Errorf("no session of muster login is in use for %s", s.DaemonAddress)
		}
		if err := s.SaveLogin(""); err != nil {
			return err
		}
		_, err := s.Logout(ctx, new(musterv1.LogoutRequest))
		if err != nil && status.Code(err) != codes.Unauthenticated {
			return fmt.Errorf("the session's secret is deleted here, but the daemon has not ended the session: %w", s.DescribeError(err))
		}
		s.Note("Signed out.")
		return nil
	})
}
