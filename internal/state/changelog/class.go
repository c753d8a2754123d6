package changelog

import musterv1 "github.com/muster-ccm/muster/proto/muster/v1"

// A class is a share of the log. Its items never push out those of another class. The numbers are stored.
type class byte

const (
	ordinary class = iota
	automatic
	// history has the items that have left the log, and that only their records' histories still show.
	history
	credentials
	profiles
	powerCommands
	restores
	installations
	sessions
)

// A Limit is how many bytes a class may take: for each token, and for all of them together.
type Limit struct{ Each, All int64 }

// Together the limits are 512 MiB, which is a quarter of etcd's default quota. The class history has none, because a
// record's history has a limit of its own.
func (c class) limit() Limit {
	switch c {
	case ordinary:
		return Limit{Each: 64 << 20, All: 256 << 20}
	case automatic:
		return Limit{Each: 16 << 20, All: 64 << 20}
	default:
		return Limit{Each: 16 << 20, All: 32 << 20}
	}
}

// classOfKind has the kinds of items that others must never push out. To protect another, add a class for it.
var classOfKind = map[string]class{
	"token": credentials, "authority": credentials,
	"boot profile": profiles,
	"machine":      powerCommands, // what is done to a machine, and not to its record
	"backup":       restores,
	"installation": installations,
	"session":      sessions,
}

func classOf(item Item, change *musterv1.Change) class {
	if !item.OfRecord {
		if c, ok := classOfKind[item.Kind]; ok {
			return c
		}
	}
	if change.Automatic {
		return automatic
	}
	return ordinary
}
