// Package render makes a machine's own boot files: from a profile's templates, and its network-config from its subnets.
package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"
	"time"
)

// The limits of one file.
const (
	maxTime   = time.Second
	maxOutput = 4 << 20
	// maxWork is how many bytes may pass through functions.
	maxWork = 32 << 20
)

// IPXE is the name of the one file that is neither YAML nor JSON.
const IPXE = "ipxe"

// Check returns an error, with its line, if a template does not parse.
func Check(file, text string) error {
	_, err := new(run).parse(file, text)
	return err
}

// Template fills in one of a profile's files for a machine.
func (m Machine) Template(file, text string) (string, error) {
	r := &run{isScript: file == IPXE, deadline: time.Now().Add(maxTime), shellWords: map[string]bool{}}
	t, err := r.parse(file, text)
	if err != nil {
		return "", err
	}
	var values any = newData[documentText](m, r.optionalNames)
	if r.isScript {
		values = newData[scriptText](m, r.optionalNames)
	}
	if err := t.Execute(r, values); err != nil {
		return "", plainError(err)
	}
	const mostWords = 200 // each may cost a parse of the file
	if len(r.shellWords) > mostWords {
		return "", fmt.Errorf("%s passes more than %d different values through shell", file, mostWords)
	}
	return r.output.String(), checkShellWords(r.output.String(), slices.Collect(maps.Keys(r.shellWords)))
}

// A run is one use of a template.
type run struct {
	isScript      bool
	optionalNames []string
	deadline      time.Time
	work          int
	output        strings.Builder
	shellWords    map[string]bool
}

func (r *run) parse(file, text string) (*template.Template, error) {
	t, err := template.New(file).Option("missingkey=error").Funcs(r.functions()).Parse(text)
	if err != nil {
		return nil, plainError(err)
	}
	for _, defined := range t.Templates() {
		r.prepare(defined.Root)
	}
	return t, nil
}

// plainError leaves out what only a reader of this package could use.
func plainError(err error) error {
	text := strings.TrimPrefix(err.Error(), "template: ")
	text, _, _ = strings.Cut(text, " in type ")
	return errors.New(strings.ReplaceAll(text, ".Optional.", "."))
}

// prepare adds an empty text to each block. Go's templates cannot be cancelled, but
// writing that text lets Write end a loop or a recursion that prints nothing.
func (r *run) prepare(block *parse.ListNode) {
	if block == nil {
		return
	}
	for _, node := range block.Nodes {
		var branch *parse.BranchNode
		switch n := node.(type) {
		case *parse.ActionNode:
			r.allowMissing(n.Pipe, false)
		case *parse.IfNode:
			branch = &n.BranchNode
		case *parse.WithNode:
			branch = &n.BranchNode
		case *parse.RangeNode:
			branch = &n.BranchNode
		}
		if branch != nil {
			r.allowMissing(branch.Pipe, true)
			r.prepare(branch.List)
			r.prepare(branch.ElseList)
		}
	}
	block.Nodes = slices.Insert(block.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText}))
}

// allowMissing lets a condition, or a pipeline that has a default, name a variable or a label that the machine lacks.
// Anywhere else that is an error, because it is probably a mistake. It turns .Variables.disk into .Optional.Variables.disk.
func (r *run) allowMissing(pipe *parse.PipeNode, allowed bool) {
	allowed = allowed || slices.ContainsFunc(pipe.Cmds, func(c *parse.CommandNode) bool { return c.Args[0].String() == "default" })
	redirect := func(path []string) []string {
		i := len(path) - 2
		if !allowed || i < 0 || path[i] != "Variables" && path[i] != "Labels" {
			return path
		}
		r.optionalNames = append(r.optionalNames, path[i+1])
		return slices.Insert(path, i, "Optional")
	}
	for _, command := range pipe.Cmds {
		for _, arg := range command.Args {
			switch n := arg.(type) {
			case *parse.PipeNode:
				r.allowMissing(n, allowed)
			case *parse.FieldNode:
				n.Ident = redirect(n.Ident)
			case *parse.VariableNode:
				n.Ident = redirect(n.Ident)
			}
		}
	}
}

func (r *run) Write(text []byte) (int, error) {
	if r.output.Len()+len(text) > maxOutput {
		return 0, fmt.Errorf("the template makes more than %d MiB", maxOutput>>20)
	}
	if err := r.spend(0); err != nil {
		return 0, err
	}
	return r.output.Write(text)
}

// spend is called before some bytes are made.
func (r *run) spend(bytes int) error {
	r.work += bytes
	switch {
	case r.work > maxWork:
		return fmt.Errorf("the template passes more than %d MiB through functions", maxWork>>20)
	case time.Now().After(r.deadline):
		return fmt.Errorf("the template takes longer than %v", maxTime)
	default:
		return nil
	}
}

// spendOn is called before some values are printed, each of them at most that many times.
func (r *run) spendOn(times int, values []any) error {
	for _, value := range values {
		if err := r.spend(times * len(unquoted(value))); err != nil {
			return err
		}
	}
	return nil
}
