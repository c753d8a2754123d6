package wait

import (
	"cmp"
	"context"
	"strings"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A condition looks at one machine. first is its record as it was when the wait began.
type condition func(ctx context.Context, s *session.Session, first *musterv1.Instance) (finding, error)

// conditions has the values of --for.
var conditions = map[string]condition{"ready": ofRecord(ready), "drained": ofRecord(drained), "installed": ofRecord(installed), "off": off}

// A finding says how far a machine is. Its text follows the machine's name, as in "n1 has no Node".
type finding struct {
	verdict verdict
	text    string
}

type verdict int

const (
	notYet verdict = iota
	reached
	// unreachable means that somebody has to act first.
	unreachable
)

// ofRecord makes a condition for active machines, of a function of the current record.
func ofRecord(judge func(first, now *musterv1.Instance) finding) condition {
	return func(ctx context.Context, s *session.Session, first *musterv1.Instance) (finding, error) {
		now, err := s.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: first.Id})
		switch {
		case err != nil:
			return finding{}, err
		case now.State == musterv1.Instance_RETIRED:
			return finding{unreachable, "is retired"}, nil
		case now.State == musterv1.Instance_PENDING:
			return finding{notYet, "awaits approval"}, nil
		default:
			return judge(first, now), nil
		}
	}
}

func installed(_, now *musterv1.Instance) finding {
	state, problem := now.Install.GetState(), now.Install.GetProblem()
	switch {
	case !fields.IsInstallOpen(now.Install) && problem != "":
		return finding{unreachable, "has not been installed: " + problem}
	case state == musterv1.Install_INSTALLED:
		return finding{verdict: reached}
	case problem != "":
		return finding{notYet, "is stuck: " + problem}
	case state == musterv1.Install_INSTALLING:
		return finding{notYet, "is being installed"}
	case now.Install.GetHasProfile():
		return finding{notYet, "has not fetched its installer yet"}
	default:
		return finding{notYet, "has no Node, and no boot profile"}
	}
}

// ready does not take the Node that a reinstall is about to replace. An installation that went wrong before the wait began
// does not matter to a machine that has a Node all the same.
func ready(first, now *musterv1.Instance) finding {
	installation := installed(first, now)
	isAwaited := fields.IsInstallOpen(first.Install) || fields.IsInstallOpen(now.Install)
	hasFailed := now.Install.GetState() == musterv1.Install_FAILED
	switch node := now.GetNodeStatus(); {
	case isAwaited && installation.verdict != reached && fields.UsesBootData(now.Install):
		return installation
	case node == "ready":
		return finding{verdict: reached}
	case hasFailed:
		return installation
	case node == "notReady":
		return finding{notYet, "has a Node that is not Ready"}
	case node == "none":
		return finding{notYet, "has no Node"}
	default:
		return finding{notYet, "has an unknown Node, because a cluster is silent"}
	}
}

// off has the BMC asked, since the record has only the last known state.
func off(ctx context.Context, s *session.Session, first *musterv1.Instance) (finding, error) {
	answer, err := s.CheckPower(ctx, &musterv1.CheckPowerRequest{Ref: first.Id, Wait: true})
	if err != nil {
		return finding{}, err
	}
	state := answer.Power.GetState()
	if state == musterv1.Power_OFF {
		return finding{verdict: reached}, nil
	}
	text := "has the power state " + strings.ToLower(output.EnumText(state))
	if state != musterv1.Power_ON {
		text += ": " + cmp.Or(answer.Problem, "no BMC or report gives one")
	}
	return finding{notYet, text}, nil
}
