package machine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/address"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ListCommand returns muster list.
func ListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [TEXT]",
		Aliases: []string{"ls"},
		Short:   "List or search machines, other than retired ones unless asked",
		Long: `TEXT is looked for in names, aliases, ids, addresses, MACs, serials, UUIDs,
providerIDs and notes, in any letter case and spelling.`,
		Example: `  muster list --zone fra-a -l example.com/gpu
  muster list --cluster prod --node none
  muster list 470XVD3 --state all -o wide`,
	}
	f := selection.Filters{}
	f.AddFlags(cmd.Flags())
	output.AddFlag(cmd.Flags(), output.Table, output.Wide, output.Name, output.JSON, output.YAML)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		if len(args) > 0 {
			if err := f.SetText(args[0]); err != nil {
				return err
			}
		}
		err := printListing(s, selection.List(ctx, s, f))
		if err == nil && len(args) > 0 && (s.Format == output.Table || s.Format == output.Wide) {
			address.NoteMatches(ctx, s, args[0])
		}
		return err
	})
}

// GetCommand returns muster get.
func GetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME|ID...",
		Short: "Show machines; -o yaml shows every field",
		Long:  selection.IdentifiersHelp,
		Example: `  muster get r12-n07 -o yaml
  muster get 192.0.2.7 -o name`,
	}
	output.AddFlag(cmd.Flags(), output.Table, output.Wide, output.Name, output.JSON, output.YAML)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		all, err := selection.FindEach(ctx, s, refs, selection.Identify)
		if err != nil {
			return err
		}
		if s.ForPrograms() {
			return s.PrintRecords(all, len(refs) == 1)
		}
		return printListing(s, output.ListingOf(all))
	})
}

// printListing prints any number of records. It keeps only a table's text in memory, and not the records.
func printListing(s *session.Session, records output.Listing) error {
	switch {
	case s.ForPrograms():
		return s.StreamListing(records)
	case s.Format == output.Name:
		return printNames(s.Printer, records)
	}
	wide := s.Format == output.Wide
	header := []string{"NAME", "STATE", "CLUSTER", "ZONE", "INTERNAL-IP", "POWER", "AGE"}
	if wide {
		header = append(header, "ID", "REGION", "RACK", "TYPE", "EXTERNAL-IP", "PROVIDER-ID")
	}
	rows := [][]string{append(header, "NODE", "NODE-STATUS", "MAC", "SERIAL")}
	showHardware := wide
	for in, err := range records {
		if err != nil {
			return err
		}
		row := []string{in.Name, output.EnumText(in.State), in.Cluster, in.Zone, addressesOf(in, "InternalIP"),
			output.EnumText(cmp.Or(in.Power.GetState(), musterv1.Power_UNKNOWN)), output.Age(in.CreateTime.AsTime())}
		if wide {
			row = append(row, in.Id, in.Region, in.Rack, in.InstanceType, addressesOf(in, "ExternalIP"), in.ProviderId)
		}
		rows = append(rows, append(row, in.Node.GetName(), nodeStatus(in), firstMAC(in), in.Hardware.GetSerial()))
		// Machines that have enrolled from one image have similar names, so only their hardware tells them apart.
		showHardware = showHardware || in.State == musterv1.Instance_PENDING
	}
	if len(rows) == 1 {
		s.Note("No instances found.")
		return nil
	}
	if !showHardware {
		for i, row := range rows {
			rows[i] = row[:len(row)-2]
		}
	}
	return s.PrintTable(rows)
}

// printNames prints nothing if the listing fails, so that a pipe never acts on a part of it.
func printNames(p output.Printer, records output.Listing) error {
	var names []string
	for in, err := range records {
		if err != nil {
			return err
		}
		names = append(names, in.Name)
	}
	return p.PrintLines(names...)
}

var nodeStatusTexts = map[string]string{"ready": "Ready", "notReady": "NotReady", "none": "NoNode"}

// nodeStatus is written as kubectl would, such as Ready or NotReady,Frozen,Maintenance.
func nodeStatus(in *musterv1.Instance) string {
	status := cmp.Or(nodeStatusTexts[in.GetNodeStatus()], "Unknown")
	plain := []musterv1.InstanceNode_Outcome{musterv1.InstanceNode_MANAGED, musterv1.InstanceNode_UNKNOWN}
	if in.Node != nil && !slices.Contains(plain, in.Node.Outcome) {
		status += "," + output.EnumText(in.Node.Outcome)
	}
	if in.Maintenance != nil {
		status += ",Maintenance"
	}
	if mark := fields.MarkOfDrain(in); mark != "" {
		status += "," + mark
	}
	if in.Node.GetFence() != nil {
		status += ",Fenced"
	}
	if mark := fields.MarkOfInstall(in.Install); mark != "" {
		status += "," + string(mark)
	}
	return status
}

// firstMAC counts the others, as in 00:00:5e:00:53:07,+3.
func firstMAC(in *musterv1.Instance) string {
	macs := in.Hardware.GetMacs()
	if len(macs) > 1 {
		return fmt.Sprintf("%s,+%d", macs[0], len(macs)-1)
	}
	return strings.Join(macs, "")
}

func addressesOf(in *musterv1.Instance, addressType string) string {
	return strings.Join(fields.Addresses(in, addressType), ",")
}
