package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// say prints a line, with the time of day.
func say(format string, args ...any) {
	fmt.Printf("%s  %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// step prints a title, runs do, and prints how long that took.
func step(title string, do func() error) error {
	say("%s", title)
	start := time.Now()
	if err := do(); err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	say("  done in %s", time.Since(start).Round(time.Second))
	return nil
}

// patience is enough for an emulated installation on a busy host.
const patience = 30 * time.Minute

type finalError struct{ error }

// giveUp returns an error that ends await at once.
func giveUp(format string, args ...any) error { return finalError{fmt.Errorf(format, args...)} }

// await repeats check until it passes.
func await(ctx context.Context, what string, check func() error) error {
	deadline := time.After(patience)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if errors.As(err, new(finalError)) {
			return fmt.Errorf("%s: %w", what, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-deadline:
			return fmt.Errorf("waited %s for %s: %w", patience, what, err)
		case <-time.After(time.Second):
		}
	}
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// news finds the lines of the daemon's iPXE scripts and of the images on a machine's screen.
var news = regexp.MustCompile(`(?m)muster: ([^\x1b\r\n]+)`)

// follow prints what becomes of a machine, as its screen and its record tell it, until ctx ends.
func (u *user) follow(ctx context.Context, m machine) {
	screen, _ := os.ReadFile(m.screen()) // there is none until the machine has been on
	seen, last := len(screen), ""
	for {
		screen, _ = os.ReadFile(m.screen())
		text := string(screen[min(seen, len(screen)):])
		text = text[:strings.LastIndexByte(text, '\n')+1]
		seen += len(text)
		for _, line := range news.FindAllStringSubmatch(text, -1) {
			say("  %s | %s", m.serial(), line[1])
		}
		summary, err := u.summarize(ctx, m)
		if err == nil && summary != last {
			say("  %s: %s", m.serial(), summary)
			last = summary
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (u *user) summarize(ctx context.Context, m machine) (string, error) {
	record, err := u.record(ctx, m)
	if err != nil {
		return "", err
	}
	if record.Install.GetState() == musterv1.Install_STATE_UNSPECIFIED {
		return "its record is " + strings.ToLower(record.State.String()), nil
	}
	summary := record.Name + " is " + strings.ToLower(record.Install.State.String())
	if node, err := u.node(ctx, m); err == nil && isReady(node) {
		summary += ", and its Node is Ready"
	} else if err == nil {
		summary += ", and its Node is not Ready"
	}
	if problem := record.Install.Problem; problem != "" {
		summary += ": " + problem
	}
	return summary, nil
}
