package fields

import (
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A maintenance is one part, with its drain, so that whoever has the maintenance also has what the drain may delete.
// Its text is "yes", or "drain" and its permissions, and then perhaps ": REASON".

// The permissions of a drain, as they are spelled in a table and as flags.
const (
	DeleteEmptydirData  = "delete-emptydir-data"
	DeleteUnmanagedPods = "delete-unmanaged-pods"
)

// DrainPermissions returns the names of those that a drain has.
func DrainPermissions(drain *musterv1.Drain) (names []string) {
	if drain.GetDeleteEmptydirData() {
		names = append(names, DeleteEmptydirData)
	}
	if drain.GetDeleteUnmanagedPods() {
		names = append(names, DeleteUnmanagedPods)
	}
	return names
}

// MarkOfDrain is the word for a machine's drain in a list. It is empty unless one has been asked for.
func MarkOfDrain(in *record) string {
	switch status := in.Node.GetDrain(); {
	case in.Maintenance.GetDrain() == nil || in.Node == nil:
		return ""
	case status.GetDrained():
		return "Drained"
	case status.GetBlocked():
		return "DrainBlocked"
	default:
		return "Draining"
	}
}

// PodsLeft words a drain that is not over, as in "2 pods left: shop/db-0 ...".
func PodsLeft(status *musterv1.DrainStatus) string {
	return strings.TrimSuffix(words.Count(status.Pods, "pod")+" left: "+status.Message, ": ")
}

func maintenanceText(in *record) string {
	m := in.Maintenance
	if m == nil {
		return ""
	}
	text := "yes"
	if m.Drain != nil {
		text = strings.Join(append([]string{"drain"}, DrainPermissions(m.Drain)...), " ")
	}
	if m.Reason != "" {
		text += ": " + m.Reason
	}
	return text
}

// setMaintenance refuses other words, because a cell such as "none" must not cordon a Node.
func setMaintenance(in *record, text string) error {
	invalid := func() error {
		return fmt.Errorf(`%s is not valid; use "no", "yes" or "yes: REASON", or "drain" in place of "yes"`, refusal.Quote(text))
	}
	answer, reason, _ := strings.Cut(text, ":")
	answer, permissions, _ := strings.Cut(strings.ToLower(strings.TrimSpace(answer)), " ")
	m := &musterv1.Maintenance{Reason: strings.TrimSpace(reason)}
	switch answer {
	case "drain":
		m.Drain = new(musterv1.Drain)
	case "yes", "true":
	case "no", "false", "":
		m = nil
	default:
		return invalid()
	}
	for word := range strings.FieldsSeq(permissions) {
		switch {
		case m.GetDrain() == nil:
			return invalid()
		case word == DeleteEmptydirData:
			m.Drain.DeleteEmptydirData = true
		case word == DeleteUnmanagedPods:
			m.Drain.DeleteUnmanagedPods = true
		default:
			return fmt.Errorf("%s is not a permission of a drain; use %s or %s", refusal.Quote(word), DeleteEmptydirData, DeleteUnmanagedPods)
		}
	}
	in.Maintenance = m
	return nil
}
