package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/scaling"
)

// A rolledFleet is the cluster "prod" of the tests of rolls. Its machines and kubelets are simulated. Its API server,
// scheduler and controller manager are real, and run one Deployment with a disruption budget.
type rolledFleet struct {
	*world
	machines []*rolledMachine
	// servers has the daemons' addresses, with commas between them.
	servers    string
	shim       *shim
	shimConfig string
	// The roll must keep to maxOut, and the drains to minAvailable.
	maxOut, replicas, minAvailable int

	// mu guards what follows, and all that changes of a machine.
	mu sync.Mutex
	// podsCannotStart keeps new pods from becoming Ready.
	podsCannotStart bool
	seen            sightings
}

// start takes the names of the machines. Those that begin with "cp" are of the control plane.
func (f *rolledFleet) start(names []string) {
	var err error
	f.shimConfig, err = f.daemon.CloudConfig(f.Context(), "prod", "--advertise", f.servers)
	must(f, err)
	for i, name := range names {
		f.addMachine(i, name)
	}
	f.runShim()
	for _, name := range names {
		f.awaitInitialised(name)
	}
	f.startControl("kube-scheduler", "--kube-api-qps=1000", "--kube-api-burst=1000")
	f.startControl("kube-controller-manager", "--controllers=deployment,replicaset,disruption",
		"--kube-api-qps=1000", "--kube-api-burst=1000")
	f.watchCluster()
	f.runKubelets()
	f.deploy()
	f.await(func() error {
		_, err := f.muster("", "roll", "reboot", "--cluster", "prod", "--dry-run")
		ready, _ := f.muster("", "list", "--node", "ready", "-o", "name")
		if err == nil && len(strings.Fields(ready)) != len(names) {
			err = fmt.Errorf("the daemon knows only these Nodes: %s", ready)
		}
		return err
	})
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("%s%02d", prefix, i+1))
	}
	return names
}

func isControlPlane(name string) bool { return strings.HasPrefix(name, "cp") }

func (f *rolledFleet) addMachine(i int, name string) {
	m := &rolledMachine{
		Machine: bmcsim.NewMachine(fmt.Sprintf("4c4c4544-0037-3010-8058-b4c04f57%04d", i), true),
		name:    name, bmc: bmcsim.NewRedfish(f, nil), hasPower: true, released: make(chan struct{}),
		// Every other Node stays Ready throughout a quick reboot, as a real one does.
		gracePeriod: time.Duration(i%2) * 3 * time.Second,
	}
	m.bmc.Attach(m.Machine)
	m.Observe(func(command string) { f.receive(m, command) })
	f.machines = append(f.machines, m)
	f.register(`{"name": %q, "cluster": "prod", "hardware": {"systemUuid": %q},
		"bmc": {"url": "redfish+http://%s", "credentials": "lab"}}`, name, m.UUID, m.bmc.Address())
	f.join(name, systemUUID(m.UUID), nodeIP(fmt.Sprint("192.0.2.", i+1)), func(n *v1.Node) {
		n.Status.NodeInfo.BootID = bootID(name, 0)
		n.Status.Capacity = v1.ResourceList{
			v1.ResourceCPU: resource.MustParse("24"), v1.ResourceMemory: resource.MustParse("16Gi"),
			v1.ResourcePods: resource.MustParse("110"),
		}
		if isControlPlane(name) {
			n.Labels["node-role.kubernetes.io/control-plane"] = ""
		}
	})
}

func (f *rolledFleet) machineNamed(name string) *rolledMachine {
	return f.machines[slices.IndexFunc(f.machines, func(m *rolledMachine) bool { return m.name == name })]
}

func (f *rolledFleet) runShim() {
	f.shim = f.startShimWith(f.shimConfig+"drain: {enabled: true}\n", "--leader-elect=false", "--node-monitor-period=1s")
}

// deploy waits until every pod is Ready. The scheduler spreads them, so each Node has one.
func (f *rolledFleet) deploy() {
	const namespace = metav1.NamespaceDefault
	ctx, create := f.Context(), metav1.CreateOptions{}
	meta := metav1.ObjectMeta{Name: "web", Labels: map[string]string{"app": "web"}}
	selector := &metav1.LabelSelector{MatchLabels: meta.Labels}
	account := &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	_, err := f.cluster.CoreV1().ServiceAccounts(namespace).Create(ctx, account, create)
	must(f, err)
	_, err = f.cluster.PolicyV1().PodDisruptionBudgets(namespace).Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: meta,
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt(f.minAvailable))},
	}, create)
	must(f, err)
	_, err = f.cluster.AppsV1().Deployments(namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(f.replicas)), Selector: selector,
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels}, Spec: scaling.NewPod("").Spec},
		},
	}, create)
	must(f, err)
	f.awaitLocked(f.checkIsWhole)
}

// startRoll runs muster roll reboot in the background.
func (f *rolledFleet) startRoll(args ...string) *rig.Process {
	program, err := rig.Build("cmd/muster")
	must(f, err)
	cli, err := f.rig.Start(program, append([]string{
		"roll", "reboot", "--yes", "--max-unavailable", fmt.Sprint(f.maxOut),
		"--servers", f.servers, "--ca-file", f.daemon.CAFile(), "--token-file", f.daemon.TokenFile(),
	}, args...)...)
	must(f, err)
	return cli
}

// awaitRolling is await for as long as machines keep being done, so that a slow computer has time for them all.
func (f *rolledFleet) awaitRolling(check func() error) {
	f.Helper()
	for isOver := false; !isOver; {
		before := f.countBoots()
		f.await(func() error {
			err := check()
			isOver = err == nil
			if f.countBoots() > before {
				return nil
			}
			return err
		})
	}
}

func (f *rolledFleet) countBoots() (boots int) {
	f.locked(func() {
		for _, m := range f.machines {
			boots += m.boots
		}
	})
	return boots
}

func (f *rolledFleet) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *rolledFleet) awaitLocked(check func() error) {
	f.Helper()
	f.await(func() (err error) {
		f.locked(func() { err = check() })
		return err
	})
}

// background runs until the test ends.
func (f *rolledFleet) background(run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(f.Context()) })
	f.Cleanup(running.Wait)
}
