// Package manual reads the pages of the manual, so that tests can run their commands and check their links.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A Page is one Markdown file.
type Page struct {
	Path string // from the root of the repository
	Text string
}

// Read returns the page at a path from the repository's root.
func Read(root, path string) (Page, error) {
	text, err := os.ReadFile(filepath.Join(root, path))
	return Page{Path: path, Text: string(text)}, err
}

// All returns the pages in the repository's root and under docs.
func All(root string) ([]Page, error) {
	var pages []Page
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		files, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			page, err := Read(root, strings.TrimPrefix(file, root+"/"))
			if err != nil {
				return nil, err
			}
			pages = append(pages, page)
		}
	}
	return pages, nil
}

// Section returns the part of the page from a heading until the next heading of the second level.
func (p Page) Section(heading string) Page {
	_, p.Text, _ = strings.Cut(p.Text, "# "+heading+"\n")
	p.Text, _, _ = strings.Cut(p.Text, "\n## ")
	return p
}

var (
	fence   = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub leaves these out of a heading's anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// Blocks returns the text of each code block in a language, without the indentation of a list around it.
func (p Page) Blocks(language string) []string {
	var blocks []string
	for _, match := range fence.FindAllStringSubmatch(p.Text, -1) {
		if indent, text := match[1], match[3]; match[2] == language {
			blocks = append(blocks, strings.ReplaceAll("\n"+text, "\n"+indent, "\n")[1:])
		}
	}
	return blocks
}

// Links returns the target of each link.
func (p Page) Links() []string {
	var targets []string
	for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(p.Text, ""), -1) {
		targets = append(targets, match[1])
	}
	return targets
}

// Anchors returns the anchor of each heading.
func (p Page) Anchors() []string {
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(fence.ReplaceAllString(p.Text, ""), -1) {
		anchors = append(anchors, Anchor(match[1]))
	}
	return anchors
}

// Anchor returns the name by which a link reaches a heading.
func Anchor(heading string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

// A Step is a command in a console block, and the output that the page shows for it.
type Step struct{ Command, Output string }

// Steps returns the commands of the page's console blocks. Each follows the prompt "$ ".
func (p Page) Steps() []Step {
	var steps []Step
	for _, block := range p.Blocks("console") {
		for line := range strings.Lines(block) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				steps = append(steps, Step{Command: command})
			} else if last := &steps[len(steps)-1]; strings.HasSuffix(last.Command, "\\\n") {
				last.Command += line
			} else {
				last.Output += line
			}
		}
	}
	return steps
}
