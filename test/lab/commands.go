package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// output runs a program, and returns what it printed.
func output(ctx context.Context, program string, args ...string) (string, error) {
	return outputWith(ctx, "", program, args...)
}

// outputWith hides the user's own settings from the program, so that it cannot reach a real daemon or cluster.
func outputWith(ctx context.Context, stdin, program string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + inState(), "KUBECONFIG=" + kubeconfig(), "MUSTER_DATA_DIR=" + dataDir()}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", commandLine(program, args), err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

func muster(ctx context.Context, args ...string) (string, error) {
	return output(ctx, built("muster"), args...)
}

// show prints a muster command as a user would type it, and runs it.
func show(ctx context.Context, args ...string) (string, error) {
	say("  $ %s", commandLine("muster", args))
	return muster(ctx, args...)
}

// showAll runs commands with show, and prints their output, until one fails.
func showAll(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		printed, err := show(ctx, args...)
		if err != nil {
			return err
		}
		for line := range strings.Lines(printed) {
			say("    %s", strings.TrimRight(line, "\n"))
		}
	}
	return nil
}

func kubectl(ctx context.Context, args ...string) (string, error) {
	return output(ctx, kubernetesProgram("kubectl"), args...)
}

func apply(ctx context.Context, manifest string) error {
	_, err := outputWith(ctx, manifest, kubernetesProgram("kubectl"), "apply", "-f", "-")
	return err
}

// applyCreated is kubectl create for an object that may exist.
func applyCreated(ctx context.Context, args ...string) error {
	manifest, err := kubectl(ctx, slices.Concat([]string{"create"}, args, []string{"--dry-run=client", "-o", "yaml"})...)
	if err != nil {
		return err
	}
	return apply(ctx, manifest)
}

func commandLine(program string, args []string) string {
	words := []string{filepath.Base(program)}
	for _, arg := range args {
		words = append(words, shellQuote(strings.TrimPrefix(arg, rig.Root()+"/")))
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w./:=,-]+$`)

func shellQuote(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
