package install

import (
	"slices"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An oldNode is a Node that the machine had when its reinstall was asked for. It is kept at the furthest from taking work
// that it has been since.
type oldNode struct {
	Cluster  string `json:"cluster,omitempty"`
	Name     string `json:"name"`
	BootID   string `json:"bootId,omitempty"`
	Ready    bool   `json:"ready,omitempty"`
	Cordoned bool   `json:"cordoned,omitempty"`
}

func (old oldNode) is(n *musterv1.Node) bool { return old.Cluster == n.Cluster && old.Name == n.Name }

// withNode returns the progress of a machine that has a Node. Any Node ends the installation, except for an old one that
// has not started again, become Ready again or been given work again.
func (p progress) withNode(n *musterv1.Node, now time.Time) progress {
	if p.State == Installed {
		return p
	}
	if at := slices.IndexFunc(p.OldNodes, func(old oldNode) bool { return old.is(n) }); at >= 0 {
		old := p.OldNodes[at]
		hasRestarted := old.BootID != "" && n.GetBootId() != "" && old.BootID != n.GetBootId()
		takesWork := n.Ready && old.Cordoned && !n.Cordoned
		// A Node stays Ready for a while after its machine has stopped, and an installer must not lose its files then.
		if !hasRestarted && (!takesWork || p.State == Installing) && (old.Ready || !n.Ready) {
			p.IsUncordoned = p.IsUncordoned || takesWork
			p.OldNodes = slices.Clone(p.OldNodes)
			p.OldNodes[at].Ready, p.OldNodes[at].Cordoned = n.Ready, old.Cordoned || n.Cordoned
			return p
		}
	}
	if n.ObserveTime != nil {
		now = n.ObserveTime.AsTime()
	}
	installed := progress{State: Installed, Since: now, ID: p.ID}
	if p.HasOldSystem {
		installed.Problem = "it was not reinstalled: its Node came back, or was uncordoned, before its installer had run"
	}
	return installed
}

// withoutNode returns the progress of a machine whose Node has been deleted.
func (p progress) withoutNode(n *musterv1.Node) progress {
	p.OldNodes = slices.DeleteFunc(slices.Clone(p.OldNodes), func(old oldNode) bool { return old.is(n) })
	return p
}
