package machine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/muster-ccm/muster/internal/cli/node"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// printRecords gives a program a record without a list around it only if one was asked for by name.
// So the shape of the output never depends on how many records a filter matches.
func printRecords(ctx context.Context, s *session.Session, all []*musterv1.Instance, single bool) error {
	if s.ForPrograms() && single && len(all) == 1 {
		return s.PrintMessage(all[0])
	}
	return printListing(ctx, s, output.ListingOf(all))
}

// printListing prints any number of records. It keeps only a table's text in memory, and not the records.
// New columns go at the end of a row, because scripts count the columns.
func printListing(ctx context.Context, s *session.Session, records output.Listing) error {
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
	showHardware, hasNoNode := wide, noNodeTest(ctx, s)
	for in, err := range records {
		if err != nil {
			return err
		}
		row := []string{in.Name, output.EnumText(in.State), in.Cluster, in.Zone, addressesOf(in, "InternalIP"),
			output.EnumText(cmp.Or(in.Power.GetState(), musterv1.Power_UNKNOWN)), output.Age(in.CreateTime.AsTime())}
		if wide {
			row = append(row, in.Id, in.Region, in.Rack, in.InstanceType, addressesOf(in, "ExternalIP"), in.ProviderId)
		}
		rows = append(rows, append(row, in.Node.GetName(), nodeStatus(in, hasNoNode), firstMAC(in), in.Hardware.GetSerial()))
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

// noNodeTest returns a test for a record that shows no Node. It is true if the machine surely has none, and false if
// its cluster is silent or the daemon cannot say.
func noNodeTest(ctx context.Context, s *session.Session) func(*musterv1.Instance) bool {
	clusters := sync.OnceValue(func() map[string]*musterv1.Cluster {
		byName := map[string]*musterv1.Cluster{}
		list, _ := s.ListClusters(ctx, new(musterv1.ListClustersRequest))
		for _, c := range list.GetClusters() {
			byName[c.Name] = c
		}
		return byName
	})
	return func(in *musterv1.Instance) bool { return allNodesKnown(clusters()[in.Cluster]) }
}

// allNodesKnown reports whether the daemon knows of each of a cluster's machines whether it has a Node. A machine
// without a cluster may have its Node in any cluster, so there the count of the unknown ones must be zero too.
func allNodesKnown(c *musterv1.Cluster) bool {
	return c != nil && !c.Silent && (c.Name != "" || c.Unknown == 0)
}

// nodeStatus is written as kubectl would, such as Ready or NotReady,Frozen,Maintenance.
func nodeStatus(in *musterv1.Instance, hasNoNode func(*musterv1.Instance) bool) string {
	status := "Unknown"
	if in.Node != nil {
		status = node.Readiness(in.Node.Ready, in.Node.Outcome)
	} else if hasNoNode(in) {
		status = "NoNode"
	}
	plain := []musterv1.InstanceNode_Outcome{musterv1.InstanceNode_MANAGED, musterv1.InstanceNode_UNKNOWN}
	if in.Node != nil && !slices.Contains(plain, in.Node.Outcome) {
		status += "," + output.EnumText(in.Node.Outcome)
	}
	if in.Maintenance != nil {
		status += ",Maintenance"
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
