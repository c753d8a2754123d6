package console

import (
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAMessageKeepsTheSpellingOfTheNameThatItBeginsWith(t *testing.T) {
	for _, problem := range []string{"n1 waits for its join token", "alpha waits for its join token"} {
		var html strings.Builder
		install := &musterv1.Install{State: musterv1.Install_INSTALLING, Problem: problem}
		err := templates()["machine"].ExecuteTemplate(&html, "installation", install)
		if err != nil || !strings.Contains(html.String(), ">"+problem+"<") {
			t.Errorf("%q is shown as %q (%v)", problem, html.String(), err)
		}
	}
}
