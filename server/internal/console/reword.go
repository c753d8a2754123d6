package console

import (
	"regexp"
	"slices"
	"strings"
)

// The daemon's advice names the CLI's commands and flags. Here the same advice is about a page, a button or an input.

// rewordings has each pattern before the words that take its place.
var rewordings = compileRewordings(
	`use (force \(--force\)|(muster set )?--force)`, "tick Force",
	`needs --force`, "needs Force",
	`use set or reinstate`, "edit or reinstate it instead",
	`--map joins`, "Columns joins",
	`add --encoding utf-16.*`, "choose that encoding",
	`(with|add|use) --skip-invalid`, "$1 “Skip invalid rows”",
	`add --map (\S+)`, "add $1 under Columns",
	`--map '?([^\s']*=[^\s']*)'?`, "$1 under Columns",
	`add --set (\S+)`, "add $1 under “Values for empty cells”",
	`--set fills`, "“Values for empty cells” fills",
	`name its encoding, as in --encoding .*`, "choose its encoding",
	`--node leaves`, "the filter Node leaves",
	`add the filter --maintenance`, "set the filter Maintenance to Yes",
	`(the daemon's|its) --bmc-credentials`, "$1 file of BMC credentials",
	`runs without --bmc-credentials; give it that file`, "has no file of BMC credentials",
	`(run|use) muster (retire|approve) ([^\s,;]+)`, "$2 $3 on its page",
	`To install it anyway, run: muster reinstall [^\s,;]+ --force`, "Only the CLI can force its installation",
	`\. To erase it anyway, use force \(--force\)`, "",
	`run:? muster reinstall ([^\s,;]+)`, "reinstall $1 on its page",
	`use muster purge ([^\s,;]+)`, "reject $1 on its page",
	`purge it instead`, "reject it instead",
	`run:? muster move ([^\s,;]+) --to`, "move $1 to",
	`run muster maintenance start ([^\s,;]+) --drain --wait`, "drain $1 on its page",
	`run muster wait [^\s,;]+ --for drained`, "wait until it is drained",
	`see muster maintenance start --help`, "press Drain on its page",
	`allow that with --delete-[a-z-]+( and --delete-[a-z-]+)?`, "press Drain to allow that",
	`and then muster power [^\s,;]+ --off`, "and then press “Switch power”",
	`run muster maintenance start ([^\s,;]+)`, "start maintenance of $1",
	`run muster power ([^\s,;]+) --off --force`, "cut the power of $1 with Force",
	`run muster power ([^\s,;]+) --(on|off)`, "switch $1 $2",
	`run muster (address-)?pool resume [^\s,;]+`, "press Resume",
	`run muster pool clear [^\s,;]+`, "press “Clear the failure”",
	`see muster status`, "see the overview",
	`muster status says`, "the overview says",
	`see muster describe ([^\s,;]+)`, "see the page of $1",
	`see muster list --state pending`, "see the pending machines",
	`muster address list --conflicts`, "the conflicts under Addresses",
	`\(see muster history\)`, "(see Changes)",
	`muster history lists`, "the page Changes lists",
	`only muster undo`, "only an undo",
)

type rewording struct {
	pattern *regexp.Regexp
	words   string
}

func compileRewordings(patternsAndWords ...string) (all []rewording) {
	for pair := range slices.Chunk(patternsAndWords, 2) {
		all = append(all, rewording{regexp.MustCompile(pair[0]), pair[1]})
	}
	return all
}

var (
	quotation  = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	setCommand = regexp.MustCompile(`(run:? |with:? )?muster set (\S+)((?: --[a-z-]+ [^\s,;]+)+)`)
	cliFlag    = regexp.MustCompile(`(^|[\s(])--([a-z][a-z-]*)`)
	// adviceWithFlag is a clause that follows the cause, and that no rewording has fitted.
	adviceWithFlag = regexp.MustCompile(`(; |, or )[^;,\n\x00]*[\s(]--[a-z][^;\n\x00]*`)
)

// reword returns a message of the daemon's without the CLI's flags. What it quotes is the user's own text, and stays.
func reword(message string) string {
	const placeholder = "\x00"
	quoted := quotation.FindAllString(message, -1)
	message = quotation.ReplaceAllString(strings.ReplaceAll(message, placeholder, ""), placeholder)
	for _, r := range rewordings {
		message = r.pattern.ReplaceAllString(message, r.words)
	}
	message = setCommand.ReplaceAllStringFunc(message, rewordSetCommand)
	message = adviceWithFlag.ReplaceAllString(message, "")
	message = cliFlag.ReplaceAllString(message, "${1}the option $2")
	for _, text := range quoted {
		message = strings.Replace(message, placeholder, text, 1)
	}
	return message
}

// rewordSetCommand turns "run muster set n1 --uuid UUID" into "edit “System UUID” of n1".
func rewordSetCommand(command string) string {
	parts := setCommand.FindStringSubmatch(command)
	var labels []string
	for _, flag := range cliFlag.FindAllStringSubmatch(parts[3], -1) {
		label := labelOfFlag(flag[2])
		if label == "" {
			return command
		}
		labels = append(labels, "“"+label+"”")
	}
	verb, machine := "edit ", strings.Replace(parts[2], "NAME", "the machine", 1)
	if strings.HasPrefix(parts[1], "with") {
		verb = "by editing "
	}
	return verb + strings.Join(labels, " and ") + " of " + machine
}

// labelOfFlag returns "" for a field that the record's form lacks.
func labelOfFlag(flag string) string {
	for _, g := range recordGroups() {
		for _, in := range g.Inputs {
			if fieldOf(in.Name).Flag == flag {
				return in.Label
			}
		}
	}
	return ""
}
