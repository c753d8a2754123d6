package edit

import (
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An action is something to do to each of any number of records. Its error refuses that one record.
type action func(p *Plan, old *inventory.Record) (inventory.Edit, error)

// set can change a retired record too: that is how to give up an address before reinstating it.
func set(values *musterv1.Instance, cleared []string) (action, error) {
	w := Write{Reorder: true}
	var unknown []string
	w.Clear, unknown = fields.Select(cleared)
	switch {
	case len(cleared) > record.MaxParts:
		return nil, refusal.OfField(refusal.Invalid, "clear", "names %d fields, which is more than a record has", len(cleared))
	case len(unknown) > 0:
		return nil, refusal.OfField(refusal.Invalid, "clear",
			"%s is not a field; name one such as zone, hardware.serial, ip or labels.KEY", refusal.Quote(unknown[0]))
	}
	var err error
	w.Values, err = record.NormalizePartial(values)
	return func(p *Plan, old *inventory.Record) (inventory.Edit, error) {
		e, err := w.Update(old)
		if err != nil {
			return e, err
		}
		return e, p.Records.CheckRename(p.Caller, old, e.Next)
	}, err
}

// replaceFields copies each field that a mask names, whole.
func replaceFields(values *musterv1.Instance, mask []string) (action, error) {
	paths, err := record.CheckPaths("updateMask", mask)
	return func(p *Plan, old *inventory.Record) (e inventory.Edit, err error) {
		e = old.Edit(musterv1.HistoryEntry_UPDATE)
		for _, path := range paths {
			record.CopyField(e.Next.ProtoReflect(), values.ProtoReflect(), path)
		}
		e.Next, err = record.NormalizeOver(old.Instance, e.Next)
		if err != nil {
			return e, err
		}
		return e, p.Records.CheckRename(p.Caller, old, e.Next)
	}, err
}

func move(destination string) (action, error) {
	var c record.Checker
	cluster := record.Fold(c.Word("cluster", destination))
	if cluster == "" {
		c.Add("cluster", "is required; name the cluster to move the machine to")
	}
	return func(p *Plan, old *inventory.Record) (inventory.Edit, error) {
		e := old.Edit(musterv1.HistoryEntry_UPDATE)
		if old.Retired() {
			return e, refusal.New(refusal.WrongState, "%s is retired; reinstate it first", old.Describe())
		}
		e.Next.Cluster, e.Next.ProviderId = cluster, p.Nodes.ProviderIDAfterMove(old.Instance, cluster)
		return e, nil
	}, c.Err(refusal.Invalid)
}

func retire(_ *Plan, old *inventory.Record) (inventory.Edit, error) {
	if old.State == record.Pending {
		return inventory.Edit{}, refusal.New(refusal.WrongState, "%s was never approved; purge it instead", old.Name)
	}
	return inventory.Retirement(old), nil
}

func reinstate(_ *Plan, old *inventory.Record) (inventory.Edit, error) {
	e := old.Edit(musterv1.HistoryEntry_REINSTATE)
	if old.State == record.Pending {
		return e, refusal.New(refusal.WrongState, "%s is pending, not retired; approve it instead", old.Name)
	}
	e.Next.State, e.Next.RetireTime = record.Active, nil
	return e, nil
}

func purge(_ *Plan, old *inventory.Record) (inventory.Edit, error) {
	if old.Active() {
		return inventory.Edit{}, refusal.New(refusal.WrongState, "%s is active; retire it first", old.Describe())
	}
	return inventory.Edit{Old: old}, nil
}

// confirm gives a record a new etag and updateTime. A Node that was frozen, because a restore had made its record older than
// the Node, then follows the record again.
func confirm(_ *Plan, old *inventory.Record) (inventory.Edit, error) {
	if old.Retired() {
		return inventory.Edit{}, refusal.New(refusal.WrongState, "%s is retired, so confirming it could delete its Node; "+
			"reinstate it if the machine is in service, or else delete the Node yourself", old.Describe())
	}
	return old.Edit(musterv1.HistoryEntry_CONFIRM), nil
}

func matchNode(node *musterv1.EditInstancesRequest_MatchNode) (action, error) {
	if strings.TrimSpace(node.Name) == "" {
		return nil, refusal.OfField(refusal.Invalid, "matchNode.name", "is required; give the Node's name")
	}
	return func(p *Plan, old *inventory.Record) (e inventory.Edit, err error) {
		switch own := p.Nodes.NodesOf(old.Instance); {
		case !old.Active():
			return e, refusal.New(refusal.WrongState, "%s is %s, so no Node can match it", old.Name, strings.ToLower(old.State.String()))
		case !old.UsableBy(record.Fold(node.Cluster)):
			return e, refusal.New(refusal.WrongState, "%s belongs to the cluster %s, and the Node does not", old.Name, old.Cluster)
		case len(own) > 0:
			return e, refusal.New(refusal.WrongState, "%s already has a Node: %s", old.Name, p.Nodes.DescribeNode(own[0]))
		}
		p.warnIfNodeIsOtherHardware(old.Instance, p.Nodes.Find(record.Fold(node.Cluster), record.FoldName(node.Name)))
		values := &musterv1.Instance{Aliases: append(slices.Clone(old.Aliases), node.Name), ProviderId: node.ProviderId}
		return Write{Values: values}.Update(old)
	}, nil
}
