package console

import "testing"

func TestAdviceNamesNoFlag(t *testing.T) {
	for message, want := range map[string]string{
		"it was Ready; drain that Node first, or use --force":                 "it was Ready; drain that Node first, or tick Force",
		"n1 is not off; run muster power n1 --off, and clear it again":        "n1 is not off; switch n1 off, and clear it again",
		"it has no BMC; run muster set n1 --bmc URL --bmc-credentials NAME":   "it has no BMC; edit “BMC” and “BMC credentials” of n1",
		"correct the invalid rows, or take the rest with --skip-invalid":      "correct the invalid rows, or take the rest with “Skip invalid rows”",
		"it is taken; correct the row; for another machine use --name-prefix": "it is taken; correct the row",
		"use a longer name, as with --map 'name={Name}.{Site}', or keep one":  "use a longer name, as with name={Name}.{Site} under Columns, or keep one",
		"if it is that router, use muster set --force":                        "if it is that router, tick Force",
		"it has the Node n1; run muster maintenance start n1 --drain --wait":  "it has the Node n1; drain n1 on its page",
		"a/b has an emptyDir (allow that with --delete-emptydir-data)":        "a/b has an emptyDir (press Drain to allow that)",
		"--unheard-of is wrong":                            "the option unheard-of is wrong",
		`"use --force" is not a rack; use --force`:         `"use --force" is not a rack; tick Force`,
		"the machine a--b is in the rack r1--2, as it was": "the machine a--b is in the rack r1--2, as it was",
	} {
		if got := reword(message); got != want {
			t.Errorf("%s\n got %s\nwant %s", message, got, want)
		}
	}
}
