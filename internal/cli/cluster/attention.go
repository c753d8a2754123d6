package cluster

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/cli/output"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// listCommands has the command for each route that an item may name.
var listCommands = map[string]string{
	"instances": "muster list", "nodes": "muster nodes", "clusters": "muster status -o wide", "sources": "muster sources",
	"machinePools": "muster pool list", "addressPools": "muster address-pool list", "addresses": "muster address list",
	"rolls": "muster roll list", "tokens": "muster token list",
}

// attentionSection shows each item if there is room, and otherwise one for each kind.
func attentionSection(items []*musterv1.Attention, wide bool) []string {
	if len(items) == 0 {
		return []string{"", "Nothing needs attention."}
	}
	lines := attentionLines(items)
	if !wide && len(lines) > maxAttentionLines {
		lines = attentionLines(sumByKind(items))
	}
	if !wide && len(lines) > maxAttentionLines {
		lines = append(lines[:maxAttentionLines-1], "  There is more: muster status -o wide")
	}
	return append([]string{"", "Needs attention:"}, lines...)
}

// attentionLines pairs each message with the command that lists what it counts. A detail goes on the next line.
func attentionLines(items []*musterv1.Attention) (lines []string) {
	var rows [][]string
	for _, item := range items {
		message := item.Message
		if item.Cluster != "" && item.List != "clusters" {
			message = item.Cluster + ": " + message
		}
		rows = append(rows, []string{message, commandFor(item)})
	}
	for i, line := range output.TableLines(rows) {
		lines = append(lines, line)
		if items[i].Detail != "" {
			lines = append(lines, "    "+items[i].Detail)
		}
	}
	return lines
}

// sumByKind keeps the first item of each kind, and adds the others' counts to its message.
// Its filter keeps only what they all have, and so lists them all.
func sumByKind(items []*musterv1.Attention) (sums []*musterv1.Attention) {
	first := map[string]*musterv1.Attention{}
	more := map[string]int32{}
	for _, item := range items {
		sum := first[item.Kind]
		if sum == nil {
			first[item.Kind] = proto.CloneOf(item)
			sums = append(sums, first[item.Kind])
			continue
		}
		more[item.Kind] += item.Count
		differs := func(part string) bool { return !slices.Contains(strings.Split(item.Filter, "&"), part) }
		sum.Filter = strings.Join(slices.DeleteFunc(strings.Split(sum.Filter, "&"), differs), "&")
	}
	for kind, count := range more {
		first[kind].Message += fmt.Sprintf(" (and %d more elsewhere)", count)
	}
	return sums
}

var capitalLetter = regexp.MustCompile(`[A-Z]`)

// commandFor writes a filter such as cluster=prod&withoutMachine=true as --cluster prod --without-machine.
func commandFor(item *musterv1.Attention) string {
	command := listCommands[item.List]
	for part := range strings.SplitSeq(item.Filter, "&") {
		key, value, _ := strings.Cut(part, "=")
		flag := " --" + strings.ToLower(capitalLetter.ReplaceAllString(key, "-$0"))
		switch {
		case key == "":
		case key == "cluster" || key == "pool" || value != "true" && value != "false": // a name may be "true"
			command += flag + " " + value // no name or state has a character that a query escapes
		case value == "true":
			command += flag
		default:
			command += flag + "=false"
		}
	}
	return command
}
