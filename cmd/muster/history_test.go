package main

import (
	"strings"
	"testing"
)

func TestTheLogIsSearchedAndPrintedForASpreadsheet(t *testing.T) {
	d := startDaemon(t)
	d.muster("name\nn1\nn2\n", "import", "-")
	d.muster("", "set", "n1", "n2", "--zone", "z", "--reason", `=SUM(1,2) for "OPS-7"`)
	for range 11 {
		d.muster("", "set", "n2", "--rack", "a")
		d.muster("", "set", "n2", "--rack", "b")
	}
	const reason = `"'=SUM\(1,2\) for ""OPS-7"""`
	found := d.muster("", "history", "--reason", "ops-7", "--machine", "n1", "--until", "2999-01-01", "-o", "csv")
	checkMatches(t, found, `\ACHANGE,TIME,ACTOR,SUMMARY,REASON,ADDRESS,CREDENTIAL\nc-\w+,\S+,updated n1 \(zone\),`+reason+`,127.0.0.1,\n\z`)
	id, _, _ := strings.Cut(strings.Split(found, "\n")[1], ",")

	for command, pattern := range map[string]string{
		"history":                `created 2 machines,,127.0.0.1,$`, // more than the 20 of a table
		"history --until 1h":     `\ACHANGE,TIME,ACTOR,SUMMARY,REASON,ADDRESS,CREDENTIAL\n\z`,
		"history n1":             `,Update,zone: <none> -> z,` + id + `,` + reason + `$`,
		"history --change " + id: `\AACTION,KIND,NAME,CLUSTER,CHANGES\nupdated,machine,n1,,zone: <none> -> z\n`,
	} {
		checkMatches(t, d.muster("", strings.Fields(command+" -o csv")...), pattern)
	}
}
