package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// FewMachines is the most machines that a command changes without a table of where they are.
const FewMachines = 5

// ImpactOn counts machines by cluster and zone, as the daemon does for an edit.
func ImpactOn(machines []*musterv1.Instance) *musterv1.Impact {
	const mostPlaces = 15
	counts := map[[2]string]int32{}
	for _, in := range machines {
		counts[[2]string{in.Cluster, in.Zone}]++
	}
	var places []*musterv1.Impact_Place
	for place, count := range counts {
		places = append(places, &musterv1.Impact_Place{Cluster: place[0], Zone: place[1], Machines: count})
	}
	slices.SortFunc(places, func(a, b *musterv1.Impact_Place) int {
		return cmp.Or(cmp.Compare(b.Machines, a.Machines), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Zone, b.Zone))
	})
	return &musterv1.Impact{Machines: int32(len(machines)), Places: places[:min(len(places), mostPlaces)]}
}

// ImpactLines starts with a line such as "Changed 200 machines (taints, zone):".
func ImpactLines(verb string, im *musterv1.Impact) []string {
	title := verb + " " + words.Count(im.GetMachines(), "machine")
	if len(im.GetFields()) > 0 {
		title += " (" + words.FirstN(im.Fields) + ")"
	}
	if im.GetRefused() > 0 {
		title += fmt.Sprintf("; the daemon refuses %d more", im.Refused)
	}
	lines := []string{title + "."}
	if im.GetMachines() > FewMachines {
		lines = append([]string{title + ":"}, placeLines(im)...)
	}
	if im.GetRunning() > 0 {
		lines = append(lines, fmt.Sprintf("Running, with a Ready Node: %d.", im.Running))
	}
	for _, d := range im.GetDisturbances() {
		lines = append(lines, disturbanceText(d))
	}
	return lines
}

func placeLines(im *musterv1.Impact) []string {
	rows, others := [][]string{{"CLUSTER", "ZONE", "MACHINES"}}, im.Machines
	for _, p := range im.Places {
		rows = append(rows, []string{p.Cluster, p.Zone, fmt.Sprint(p.Machines)})
		others -= p.Machines
	}
	if others > 0 {
		rows = append(rows, []string{"(others)", "-", fmt.Sprint(others)})
	}
	return TableLines(rows)
}

func disturbanceText(d *musterv1.Impact_Disturbance) string {
	count := words.Count(d.Machines, "machine")
	if d.ClusterMachines > 0 {
		count = fmt.Sprintf("%d of %s", d.Machines, words.Count(d.ClusterMachines, "machine"))
	}
	text := fmt.Sprintf("Disturbed in the cluster %s: %s (%s).", cmp.Or(d.Cluster, "<none>"), count, strings.Join(d.Causes, ", "))
	if d.Earlier > 0 {
		text += fmt.Sprintf(" The same source has disturbed %d more within a day.", d.Earlier)
	}
	return text
}
