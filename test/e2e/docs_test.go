package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestTheArchitectureListsEveryPackage(t *testing.T) {
	const module = "github.com/muster-ccm/muster/"
	packages, err := exec.Command("go", "list", module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	doc, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range strings.Fields(strings.ReplaceAll(string(packages), module, "")) {
		if !strings.HasPrefix(name, "test/") && !strings.Contains(string(doc), "`"+name+"`") {
			t.Errorf("docs/architecture.md does not list %s", name)
		}
	}
}
