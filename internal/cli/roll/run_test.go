package roll

import (
	"slices"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestTheCommandInheritsEveryVariableButTheToken(t *testing.T) {
	t.Setenv("MUSTER_TOKEN", "secret")
	t.Setenv("MUSTER_TOKEN_FILE", "file")
	got := environment("r", &musterv1.Instance{Name: "n1"})
	for variable, want := range map[string]bool{"MUSTER_TOKEN=secret": false, "MUSTER_TOKEN_FILE=file": true, "MUSTER_NAME=n1": true} {
		if slices.Contains(got, variable) != want {
			t.Errorf("that it has %s is not %v", variable, want)
		}
	}
}
