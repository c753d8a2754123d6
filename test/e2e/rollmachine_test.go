package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
)

// The pace of the simulated kubelets.
const kubeletPeriod, podStopTime = 50 * time.Millisecond, 300 * time.Millisecond

// A turnPoint is a moment in a machine's turn, at which a test can hold the machine.
type turnPoint string

const (
	whilePodEnds turnPoint = "while a pod ends"
	atOffCommand turnPoint = "at the off command"
	atOnCommand  turnPoint = "at the on command"
	whileBooting turnPoint = "while it boots"
)

// A rolledMachine is a machine of a rolledFleet, with its BMC and its kubelet.
type rolledMachine struct {
	*bmcsim.Machine
	name string
	bmc  *bmcsim.Redfish
	// gracePeriod is how long its Node stays Ready after it has gone down.
	gracePeriod time.Duration

	hasPower           bool
	offCommands, boots int
	// downSince is set from an off command until the kubelet runs again.
	downSince time.Time
	// isBroken keeps it from booting.
	isBroken bool
	// It stops at holdAt until released is closed. isHeld is set once it is there.
	holdAt   turnPoint
	isHeld   bool
	released chan struct{}
}

func bootID(name string, boots int) string { return fmt.Sprint(name, "-boot-", boots) }

func (m *rolledMachine) isDown() bool { return !m.downSince.IsZero() }

// stopsAt reports whether the machine must wait at a point that it has reached.
func (m *rolledMachine) stopsAt(point turnPoint) bool {
	if m.holdAt == point {
		m.isHeld = true
	}
	return m.holdAt == point
}

func (m *rolledMachine) release() {
	m.holdAt, m.isHeld = "", false
	close(m.released)
}

// pass blocks while a machine is held at a point.
func (f *rolledFleet) pass(m *rolledMachine, point turnPoint) {
	var stops bool
	f.locked(func() { stops = m.stopsAt(point) })
	if stops {
		select {
		case <-m.released:
		case <-f.Context().Done():
		}
	}
}

// receive is called with each command that reaches a machine, before it takes effect.
func (f *rolledFleet) receive(m *rolledMachine, command string) {
	switch command {
	case bmcsim.On:
		f.pass(m, atOnCommand)
		f.locked(func() {
			if !m.hasPower {
				m.hasPower, m.boots = true, m.boots+1
			}
		})
	case bmcsim.Shutdown:
		f.locked(func() { m.offCommands++ })
		f.checkMayGoOff(m)
		f.pass(m, atOffCommand)
		f.locked(func() {
			m.hasPower, m.downSince = false, time.Now()
			f.noteMachinesDown()
		})
	default:
		f.Errorf("%s got the command %s", m.name, command)
	}
}

// runKubelets starts the kubelets. A write that fails is made again in the next period.
func (f *rolledFleet) runKubelets() {
	for _, m := range f.machines {
		f.background(func(ctx context.Context) { f.keepNode(ctx, m) })
	}
	f.background(f.keepPods)
}

// keepNode also does the node lifecycle controller's part, which is to notice that a Node has gone silent.
func (f *rolledFleet) keepNode(ctx context.Context, m *rolledMachine) {
	type status struct {
		ready v1.ConditionStatus
		boots int
	}
	wanted := status{ready: v1.ConditionTrue}
	written := wanted
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		f.locked(func() {
			switch {
			case !m.isDown():
			case m.hasPower && !m.stopsAt(whileBooting) && !m.isBroken:
				m.downSince, wanted = time.Time{}, status{v1.ConditionTrue, m.boots}
			case time.Since(m.downSince) > m.gracePeriod:
				wanted.ready = v1.ConditionUnknown
			}
		})
		if wanted == written {
			return
		}
		patch := fmt.Appendf(nil, `{"status": {"nodeInfo": {"bootID": %q},
			"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`,
			bootID(m.name, wanted.boots), wanted.ready, time.Now().UTC().Format(time.RFC3339))
		_, err := f.cluster.CoreV1().Nodes().Patch(ctx, m.name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		if err == nil {
			written = wanted
		}
	}, kubeletPeriod)
}

// keepPods starts and ends the pods of the machines that are up.
func (f *rolledFleet) keepPods(ctx context.Context) {
	const started = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	pods, endingSince := f.cluster.CoreV1().Pods(metav1.NamespaceDefault), map[string]time.Time{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var toStart, toEnd []string
		f.locked(func() {
			for _, name := range slices.Sorted(maps.Keys(f.seen.pods)) {
				switch pod := f.seen.pods[name]; {
				case pod.Spec.NodeName == "" || f.machineNamed(pod.Spec.NodeName).isDown():
				case pod.DeletionTimestamp == nil:
					if !isServing(pod) && !f.podsCannotStart {
						toStart = append(toStart, name)
					}
				case endingSince[name].IsZero():
					endingSince[name] = time.Now()
				case time.Since(endingSince[name]) > podStopTime && !f.machineNamed(pod.Spec.NodeName).stopsAt(whilePodEnds):
					toEnd = append(toEnd, name)
				}
			}
		})
		for _, name := range toStart {
			_, _ = pods.Patch(ctx, name, types.StrategicMergePatchType, []byte(started), metav1.PatchOptions{}, "status")
		}
		for _, name := range toEnd {
			_ = pods.Delete(ctx, name, *metav1.NewDeleteOptions(0))
		}
	}, kubeletPeriod)
}
