package fields

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file puts a machine's facts into words, for the history, the CLI, the console and errors.

// A FactGroup is the facts of one kind, such as the disks, with a line for each.
type FactGroup struct {
	Label string
	Lines []string
}

// FactGroups returns all the facts. It leaves out the kinds of which the machine has said nothing.
func FactGroups(facts *musterv1.HardwareFacts) []FactGroup {
	groups := []FactGroup{
		{"CPUs", nonEmpty(joinNonEmpty(facts.GetCpuModel(), count(facts.GetCpuSockets(), "socket"),
			count(facts.GetCpuCores(), "core"), count(facts.GetCpuThreads(), "thread")))},
		{"Memory", nonEmpty(memoryText(facts.GetMemoryBytes()))},
		{"Disks", linesOf(facts.GetDisks(), DiskText)},
		{"GPUs", linesOf(facts.GetGpus(), gpuText)},
		{"NICs", linesOf(facts.GetNics(), nicText)},
		{"BMC address", nonEmpty(facts.GetBmcAddress())},
	}
	return slices.DeleteFunc(groups, func(g FactGroup) bool { return len(g.Lines) == 0 })
}

// FactsSummary returns a short line, such as "32 cores, 256 GiB, 2 disks, 1 GPU, 1 of 2 links up".
func FactsSummary(facts *musterv1.HardwareFacts) string {
	var disks, linksUp int32
	for _, d := range facts.GetDisks() {
		if !d.Removable {
			disks++
		}
	}
	for _, n := range facts.GetNics() {
		if n.Link == "up" {
			linksUp++
		}
	}
	links := ""
	if nics := len(facts.GetNics()); nics > 0 {
		links = fmt.Sprintf("%d of %s up", linksUp, words.Count(nics, "link"))
	}
	return joinNonEmpty(count(facts.GetCpuCores(), "core"), memoryText(facts.GetMemoryBytes()), count(disks, "disk"),
		count(int32(len(facts.GetGpus())), "GPU"), links)
}

func diffFacts(a, b *record) (before, after string) {
	old, next := a.Hardware.GetFacts(), b.Hardware.GetFacts()
	if old.EqualVT(next) {
		return "", ""
	}
	before, after = FactsSummary(old), FactsSummary(next)
	if before == after {
		after = joinNonEmpty(after, "other details")
	}
	return before, after
}

// DiskPath returns a disk's most stable path, or "" if it has no name.
func DiskPath(d *musterv1.HardwareFacts_Disk) string {
	switch {
	case d.Id != "":
		return "/dev/disk/by-id/" + d.Id
	case d.Name != "":
		return "/dev/" + d.Name
	default:
		return ""
	}
}

// DiskText describes a disk. It begins with the path by which to choose it.
func DiskText(d *musterv1.HardwareFacts_Disk) string {
	var name, kind string
	if d.Id != "" {
		name = d.Name
	}
	if d.Removable {
		kind = "removable"
	} else if d.Rotational {
		kind = "rotational"
	}
	size := fmt.Sprintf("%.0f GB", float64(d.SizeBytes)/1e9) // as on a disk's label
	if d.SizeBytes < 1e9 {
		size = fmt.Sprintf("%d MB", d.SizeBytes/1e6)
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(DiskPath(d), "a disk without a name"), joinNonEmpty(name, size, d.Model, kind))
}

func gpuText(g *musterv1.HardwareFacts_Gpu) string { return joinNonEmpty(g.Model, g.PciId) }

func nicText(n *musterv1.HardwareFacts_Nic) string {
	speed := ""
	if n.SpeedMbps > 0 {
		speed = fmt.Sprintf("%g Gb/s", float64(n.SpeedMbps)/1000)
	}
	return joinNonEmpty(n.Name, n.Mac, "link "+cmp.Or(n.Link, "unknown"), speed)
}

func memoryText(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/(1<<30)), ".0") + " GiB"
}

// count says nothing of zero, which may only mean that the machine could not tell.
func count(n int32, noun string) string {
	if n == 0 {
		return ""
	}
	return words.Count(n, noun)
}

func linesOf[T any](items []T, text func(T) string) (lines []string) {
	for _, item := range items {
		lines = append(lines, text(item))
	}
	return lines
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

func joinNonEmpty(texts ...string) string { return strings.Join(nonEmpty(texts...), ", ") }
