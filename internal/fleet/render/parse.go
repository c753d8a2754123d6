package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"
)

func (r *run) parse(file, text string) (*template.Template, error) {
	if strings.Count(text, "{{") > maxActions {
		return nil, fmt.Errorf("%s has more than %d actions", file, maxActions)
	}
	t, err := template.New(file).Option("missingkey=error").Funcs(r.functions()).Parse(text)
	if err != nil {
		return nil, plainError(err)
	}
	for _, defined := range t.Templates() {
		p := &preparer{run: r, file: file, tree: defined.Tree}
		if p.block(defined.Root); p.err != nil {
			return nil, p.err
		}
	}
	return t, nil
}

// plainError leaves out what only a reader of this package could use.
func plainError(err error) error {
	if errors.Is(err, ErrNoJoinToken) {
		return ErrNoJoinToken
	}
	if disk, isAboutDisk := errors.AsType[diskError](err); isAboutDisk {
		return disk
	}
	text := strings.TrimPrefix(err.Error(), "template: ")
	text, _, _ = strings.Cut(text, " in type ")
	return errors.New(strings.ReplaceAll(text, ".Optional.", "."))
}

// A preparer checks one parsed template, and adapts it.
type preparer struct {
	*run
	file string
	tree *parse.Tree
	err  error
	// words counts those of the current action.
	words int
}

func (p *preparer) refuse(line int, problem string) {
	p.err = fmt.Errorf("%s:%d: %s", p.file, line, problem)
}

// block adds an empty text to each block, and after each action. Go's templates cannot be
// cancelled, but writing that text lets Write end a run that prints nothing.
func (p *preparer) block(block *parse.ListNode) {
	if block == nil {
		return
	}
	empty := &parse.TextNode{NodeType: parse.NodeText}
	nodes := []parse.Node{empty}
	for _, node := range block.Nodes {
		nodes = append(nodes, node)
		if node.Type() != parse.NodeText {
			nodes = append(nodes, empty)
		}
		p.words = 0
		var branch *parse.BranchNode
		switch n := node.(type) {
		case *parse.ActionNode:
			p.pipe(n.Pipe, false, 0)
		case *parse.TemplateNode:
			if p.tree.Name != p.file || n.Name == p.file { // recursion would overflow the daemon's stack
				p.refuse(n.Line, "only the file itself may call a template, and only one that it defines")
			}
			p.pipe(n.Pipe, false, 0)
		case *parse.IfNode:
			branch = &n.BranchNode
		case *parse.WithNode:
			branch = &n.BranchNode
		case *parse.RangeNode:
			branch = &n.BranchNode
		}
		if branch != nil {
			p.pipe(branch.Pipe, true, 0)
			p.block(branch.List)
			p.block(branch.ElseList)
		}
	}
	block.Nodes = nodes
}

// pipe lets a condition, or a pipeline that has a default, name a variable or a label that the machine lacks.
// Anywhere else that is an error, because it is probably a mistake.
func (p *preparer) pipe(pipe *parse.PipeNode, mayBeMissing bool, depth int) {
	if pipe == nil {
		return
	}
	if depth > maxParentheses {
		p.refuse(pipe.Line, fmt.Sprintf("parentheses are nested more than %d deep", maxParentheses))
		return
	}
	mayBeMissing = mayBeMissing || slices.ContainsFunc(pipe.Cmds, func(c *parse.CommandNode) bool {
		function, isFunction := c.Args[0].(*parse.IdentifierNode)
		return isFunction && function.Ident == "default"
	})
	for _, command := range pipe.Cmds {
		p.words += len(command.Args)
		if p.words > maxWords {
			p.refuse(pipe.Line, fmt.Sprintf("an action has more than %d words; split it", maxWords))
			return
		}
		for _, arg := range command.Args {
			if chain, isChain := arg.(*parse.ChainNode); isChain {
				p.noteField(chain.Field)
				arg = chain.Node
			}
			switch n := arg.(type) {
			case *parse.PipeNode:
				p.pipe(n, mayBeMissing, depth+1)
			case *parse.FieldNode:
				p.noteField(n.Ident)
				n.Ident = p.makeOptional(n.Ident, mayBeMissing)
			case *parse.VariableNode:
				p.noteField(n.Ident[1:])
				n.Ident = p.makeOptional(n.Ident, mayBeMissing)
			}
		}
	}
}

func (p *preparer) noteField(path []string) {
	p.usesDisk = p.usesDisk || len(path) > 0 && path[0] == "Disk"
}

// makeOptional turns .Variables.disk into .Optional.Variables.disk.
func (p *preparer) makeOptional(path []string, mayBeMissing bool) []string {
	i := len(path) - 2
	if !mayBeMissing || i < 0 || path[i] != "Variables" && path[i] != "Labels" {
		return path
	}
	p.optionalNames = append(p.optionalNames, path[i+1])
	return slices.Insert(path, i, "Optional")
}
