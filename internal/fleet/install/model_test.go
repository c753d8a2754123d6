package install_test

import "time"

// This file is the manual's promise about one machine. It is told what happens, and never asks the daemon for a state.

// A node is a machine's Node at one time. The zero node stands for none.
type node struct {
	name            string
	boot            int
	ready, cordoned bool
	// life counts how often the machine has come into service: it has joined, restarted, or become Ready again.
	life int
}

// A request is what has happened to a machine since somebody last asked for its installation.
type request struct {
	// isOpen is false if nobody has asked, or if a restore, a purge or a reinstatement has made the daemon forget that.
	isOpen, isByName bool
	// oldLife is that of the Node which a reinstall is to replace.
	oldLife                int
	hasHadNode, isDone     bool
	hasUserData, takesWork bool
	scripts                int
	// isUncertain is set where the manual allows either answer.
	isUncertain bool
}

type machine struct {
	id string
	// references are the other ways to name the machine in a boot request.
	references []string
	uuid       string
	// isManaged is set if the shim names its record. Otherwise the daemon has to match its Node by the UUID.
	isManaged bool

	// actual is its Node, and reported is what the daemon has been told. late has what it is yet to be told.
	actual, reported node
	late             []node
	lives            int

	// state and lacksProfile are from its record. state is empty if it has none.
	state        string
	lacksProfile bool

	*request
	// credentials has the request for which each was given.
	credentials []credential
}

type credential struct {
	text string
	of   *request
}

// ask begins a request. Only one by name gets past a Node that is there.
func (m *machine) ask(isByName bool) {
	m.request = &request{isOpen: true, isByName: isByName, hasHadNode: !isByName && m.reported != node{}}
	if isByName {
		m.oldLife = m.reported.life
	}
}

// approve asks too. But a request that is under way goes on, and a machine that has been installed may stay so.
func (m *machine) approve() {
	if !m.isOpen || m.hasHadNode {
		m.ask(false)
		m.isUncertain = true
	}
}

// tell notes that the daemon has been given a report.
func (m *machine) tell(n node) {
	if n != (node{}) {
		m.hasHadNode = m.hasHadNode || n.life != m.oldLife
		m.takesWork = m.takesWork || m.reported.cordoned && !n.cordoned
	}
	m.reported = n
}

// A hearing says what the daemon can know of the cluster.
type hearing struct {
	// hasReported survives a restore. isKnown does not, and says that the last report came when the clock was ahead by at.
	hasReported, isKnown bool
	at                   time.Duration
}

func (h hearing) isFresh(later time.Duration) bool  { return h.isKnown && h.at == later }
func (h hearing) isSilent(later time.Duration) bool { return h.hasReported && !h.isFresh(later) }

// whyForbidden says why the machine must not get a file of its installer, or returns "". from is the request of the
// credential that it asks with, and for a boot token its current one.
func (m *machine) whyForbidden(file string, from *request, isSilent bool) string {
	switch {
	case m.hasHadNode:
		return "it has had a Node since it was last asked for"
	case !m.isOpen:
		return "nobody has asked for it"
	case m.state != "ACTIVE":
		return "it is not active"
	case m.isDone:
		return "it has said that it is done"
	case from != m.request:
		return "the credential is of an earlier installation"
	case file != "ipxe":
		return ""
	case m.hasUserData:
		return "it has had its user-data"
	case m.scripts >= 3:
		return "it has had its script three times"
	case m.takesWork:
		return "its Node has been uncordoned"
	case isSilent && !m.isByName:
		return "its cluster is silent"
	default:
		return ""
	}
}

// isOwed reports whether the machine must get a file that is not forbidden.
func (m *machine) isOwed(isFresh bool) bool {
	return isFresh && !m.isUncertain && !m.takesWork && !m.lacksProfile
}
