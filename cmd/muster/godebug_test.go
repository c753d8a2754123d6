package main

import (
	"os"
	"strings"
	"testing"
)

func TestGoInstallGetsTheGodebugSettingsOfGoMod(t *testing.T) {
	module, err := os.ReadFile("../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile("main.go")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(module)) {
		if setting, ok := strings.CutPrefix(line, "godebug "); ok && !strings.Contains(string(source), "\n//go:debug "+setting) {
			t.Errorf("main.go lacks the line //go:debug %s", setting)
		}
	}
}
