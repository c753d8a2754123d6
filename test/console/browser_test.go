package console

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/samplefleet"
)

// A browser is one test's tab, and its daemon.
type browser struct {
	*testing.T
	rig    *rig.Rig
	daemon *rig.Daemon
	fleet  *samplefleet.Fleet
	// bootAddress is that of the daemon's boot listener.
	bootAddress string

	driver    *driver
	tab       string
	pagesLeft int
}

// newBrowser starts an empty daemon.
func newBrowser(t *testing.T) *browser {
	t.Log("in", engine.name)
	d, err := engine.driver()
	must(t, err)
	r, err := rig.New()
	must(t, err)
	credentials, err := r.WriteFile("bmc", []byte(samplefleet.BMCCredentials))
	must(t, err)
	b := &browser{T: t, rig: r, driver: d, bootAddress: rig.FreeAddress()}
	b.daemon = r.NewDaemon("--bmc-credentials", credentials, "--boot-listen", b.bootAddress)
	t.Cleanup(func() {
		if log := b.daemon.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "level=ERROR") {
			t.Errorf("the daemon's log:\n%s", log)
		}
		must(t, r.Close())
	})
	must(t, b.daemon.Start(t.Context()))
	b.openTab()
	return b
}

func (b *browser) fill() { b.fillAnd(func() {}) }

// fillAnd lets more be done to the fleet before its shims begin to repeat their reports.
func (b *browser) fillAnd(more func()) {
	admin, err := b.daemon.Client()
	must(b, err)
	b.Cleanup(func() { admin.Close() })
	b.fleet, err = samplefleet.Fill(b.Context(), admin, b)
	must(b, err)
	more()
	go b.fleet.KeepReporting(b.Context())
}

// withFleet returns a browser that the admin has signed in, to a daemon with the sample fleet.
func withFleet(t *testing.T) *browser {
	b := newBrowser(t)
	b.fill()
	b.signIn()
	return b
}

func (b *browser) muster(args ...string) string {
	b.Helper()
	stdout, _, err := b.daemon.CLI(b.Context(), "", args...)
	must(b, err)
	return strings.TrimSpace(stdout)
}

func (b *browser) signIn(args ...string) {
	b.Helper()
	b.navigate(b.muster(append([]string{"console"}, args...)...))
	b.see("Sign out")
}

func (b *browser) text() string {
	text, _ := evaluate[string](b, `() => document.body.innerText`) // it fails between two pages
	return text
}

// await waits until a function returns true in a page that has loaded.
func (b *browser) await(function string, args ...any) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), *patience)
	defer cancel()
	err := rig.Await(ctx, func() error {
		isSo, err := evaluate[bool](b, `(...args) => document.readyState == "complete" && Boolean((`+function+`)(...args))`, args...)
		if err == nil && !isSo {
			err = errors.New("it never held")
		}
		return err
	})
	if err != nil {
		b.Fatalf("%q: %v: %.200s\nThe page: %.1500s", args, err, function, strings.Join(strings.Fields(b.text()), " "))
	}
}

func (b *browser) see(texts ...string) {
	b.Helper()
	b.await(`(texts) => texts.every((text) => document.body.innerText.includes(text))`, texts)
}

// findControl finds what a person would, by its label or its text.
const findControl = `((name) => [...document.querySelectorAll("a, button, input, select, textarea, summary")].find((e) =>
	e.checkVisibility() && !e.disabled && (e.ariaLabel ?? e.labels?.[0]?.innerText ?? e.innerText).trim() == name))`

func (b *browser) offers(name string) bool {
	b.Helper()
	found, err := evaluate[bool](b, `(name) => Boolean(`+findControl+`(name))`, name)
	must(b, err)
	return found
}

func (b *browser) focus(name string) {
	b.Helper()
	b.await(`(name) => { const e = `+findControl+`(name); e?.focus(); e?.select?.(); return e?.tabIndex >= 0 && e == document.activeElement }`, name)
}

// press follows a link or presses a button, and waits for the next page.
func (b *browser) press(name string) {
	b.Helper()
	b.focus(name)
	b.leave(func() { b.sendKeys(enterKey) })
}

// key presses keys on a control, and stays on the page.
func (b *browser) key(name, keys string) {
	b.Helper()
	b.focus(name)
	b.sendKeys(keys)
}

func (b *browser) tick(name string) {
	b.Helper()
	b.key(name, " ")
}

func (b *browser) expectValue(name, want string) {
	b.Helper()
	b.await(`(name, want) => `+findControl+`(name).value == want`, name, want)
}

// expectError looks for it where a screen reader does.
func (b *browser) expectError(name, want string) {
	b.Helper()
	b.await(`(name, want) => { const e = `+findControl+`(name)
		return e.ariaInvalid && document.getElementById(e.getAttribute("aria-describedby")).innerText.includes(want) }`, name, want)
}

func (b *browser) expectMuster(want string, args ...string) {
	b.Helper()
	if got := b.muster(args...); !regexp.MustCompile(want).MatchString(got) {
		b.Errorf("muster %s: got\n%s\nwant %s", strings.Join(args, " "), got, want)
	}
}
