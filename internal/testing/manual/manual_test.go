package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

func all(t *testing.T) []Page {
	pages, err := All(root)
	if err != nil || len(pages) < 10 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	return pages
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range all(t) {
		for _, link := range page.Links() {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := page.Path
			if file != "" {
				target = filepath.Join(filepath.Dir(page.Path), file)
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page.Path, link)
			} else if linked, _ := Read(root, target); anchor != "" && !slices.Contains(linked.Anchors(), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page.Path, link)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	index, err := Read(root, "docs/README.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range all(t) {
		if name, ok := strings.CutPrefix(page.Path, "docs/"); ok && page != index && !slices.Contains(index.Links(), name) {
			t.Errorf("the index does not list %s", page.Path)
		}
	}
}

func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	grep := exec.Command("grep", "-rIoE", "--exclude-dir=.?*", `\bdocs/[a-z/-]+\.md`, ".")
	grep.Dir = root
	found, err := grep.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`(.*):(.*)`).FindAllStringSubmatch(string(found), -1) {
		if _, err := Read(root, match[2]); err != nil {
			t.Errorf("%s names %s, which does not exist", match[1], match[2])
		}
	}
}

func TestTheArchitectureListsEveryPackage(t *testing.T) {
	const module = "github.com/muster-ccm/muster/"
	packages, err := exec.Command("go", "list", module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	page, err := Read(root, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range strings.Fields(strings.ReplaceAll(string(packages), module, "")) {
		if !strings.HasPrefix(name, "test/") && !strings.Contains(page.Text, "`"+name+"`") {
			t.Errorf("%s does not list %s", page.Path, name)
		}
	}
}
