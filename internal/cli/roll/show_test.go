package roll

import (
	"slices"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAPlanThatIsCutShortKeepsItsWarnings(t *testing.T) {
	const waiting = musterv1.Roll_Machine_WAITING
	roll := &musterv1.Roll{Machines: []*musterv1.Roll_Machine{
		{Name: "a", State: waiting},
		{Name: "b", State: waiting, Reason: "a note"},
		{Name: "cp1", State: musterv1.Roll_Machine_DONE, Group: "control plane"},
		{Name: "cp2", State: waiting, Group: "control plane"},
	}}
	for action, erases := range map[musterv1.Roll_Action]bool{musterv1.Roll_REINSTALL: true, musterv1.Roll_REBOOT: false} {
		roll.Action = action
		lines := planLines(roll, "will", 1)
		if slices.Contains(lines, "It ERASES 1 control-plane machine: cp2.") != erases || !slices.Contains(lines, "Among those, b: a note.") {
			t.Errorf("the plan of a %v is %q", action, lines)
		}
	}
}
