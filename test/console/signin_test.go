package console

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// withProvider returns a browser in which nobody is signed in, and whose daemon has a real OpenID provider.
func withProvider(t *testing.T) *browser {
	b := newBrowser(t)
	provider, err := b.rig.StartProvider(t.Context(), b.daemon.URL())
	must(t, err)
	must(t, b.daemon.Stop())
	b.daemon.Args = append(b.daemon.Args, "--oidc", provider.OIDCFile)
	must(t, b.daemon.Start(t.Context()))
	return b
}

func TestAPersonSignsInThroughAProviderUntilTheirSessionIsRevoked(t *testing.T) {
	b := withProvider(t)
	b.muster("add", "g1", "--cluster", "gpu")
	b.muster("add", "p1", "--cluster", "prod")
	b.open("/ui/machines/p1")
	b.check("single-sign-on")
	b.press("Sign in with corp")
	b.press("alice")
	b.see("p1", "corp:alice@example.com", "operator of gpu, viewer")
	b.checkLayout("signed-in-person", 360, 1280)

	b.open("/ui/machines/g1/edit")
	b.key("Zone", "fra-b")
	b.press("Save")
	b.see("fra-b", "Done")
	b.expectMuster(`corp:alice@example.com.*fra-b`, "history", "g1")

	b.expectMuster(`corp:alice@example.com +operator:gpu,viewer +console +127.0.0.1`, "session", "list")
	b.muster("session", "revoke", "corp:alice@example.com")
	b.see("Your session has ended")
	b.open("/ui/machines")
	b.see("Sign in with corp")
}

func TestTheCLISignsInWithALocalBrowser(t *testing.T) {
	b := withProvider(t)
	opened, opener := filepath.Join(b.rig.Dir, "opened"), filepath.Join(b.rig.Dir, "open")
	must(t, os.WriteFile(opener, fmt.Appendf(nil, "#!/bin/sh\necho \"$1\" >%s\n", opened), 0o755))
	muster, err := rig.Build("cmd/muster")
	must(t, err)
	login, err := b.rig.Start("env", "BROWSER="+opener, muster, "login", "--server", b.daemon.GRPCAddr, "--ca-file", b.daemon.CAFile())
	must(t, err)
	var link []byte
	must(t, login.Await(t.Context(), func() error {
		link, _ = os.ReadFile(opened)
		if !strings.HasSuffix(string(link), "\n") {
			return errors.New("no browser was opened")
		}
		return nil
	}))

	b.navigate(strings.TrimSpace(string(link)))
	b.press("Sign in with corp")
	b.press("alice")
	b.see("corp:alice@example.com", "Give this code to nobody")
	b.check("login-code")
	b.press("Finish signing in")
	b.see("You are signed in")
	must(t, login.Wait())
	b.expectMuster(`Name: +corp:alice@example.com`, "whoami")

	b.signIn() // with muster console
	b.see("corp:alice@example.com")
	b.muster("logout")
	b.see("Your session has ended")
}
