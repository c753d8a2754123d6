package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var errNotRunning = errors.New("no lab is running in this source tree; start one with make lab")

// A user works with a running lab, from inside its namespace or from the host.
type user struct {
	machines []machine
	daemon   *client.Client
	kube     kubernetes.Interface
}

func asUser(ctx context.Context, do func(*user) error) (err error) {
	u := &user{machines: rackedMachines()}
	if len(u.machines) == 0 {
		return errNotRunning
	}
	u.kube, err = rig.Connect(kubeconfig())
	if err != nil {
		return err
	}
	u.daemon, err = client.New(client.Config{
		Servers: []string{"127.0.0.1:" + grpcPort}, CAFile: dataDir() + "/ca.crt", TokenFile: dataDir() + "/admin.token",
	})
	if err != nil {
		return err
	}
	defer u.daemon.Close()
	if _, err := u.daemon.ListInstances(ctx, new(musterv1.ListInstancesRequest)); err != nil {
		return fmt.Errorf("%w (%w)", errNotRunning, err)
	}
	return do(u)
}

// each calls do for all machines at once.
func (u *user) each(do func(machine) error) error {
	errs := make([]error, len(u.machines))
	var calls sync.WaitGroup
	for i, m := range u.machines {
		calls.Go(func() {
			errs[i] = do(m)
			if errs[i] != nil {
				say("  %s has failed", m.serial())
			}
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}

// following prints the machines' news while do runs.
func (u *user) following(ctx context.Context, do func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, m := range u.machines {
		go u.follow(ctx, m)
	}
	return do()
}

// record returns the machine's pending or active record.
func (u *user) record(ctx context.Context, m machine) (*musterv1.Instance, error) {
	list, err := u.daemon.ListInstances(ctx, new(musterv1.ListInstancesRequest))
	if err != nil {
		return nil, err
	}
	for _, record := range list.Instances {
		if record.Hardware.GetSerial() == m.serial() {
			return record, nil
		}
	}
	return nil, fmt.Errorf("%s has no record; its screen is in %s", m.serial(), m.screen())
}

func (u *user) name(ctx context.Context, m machine) (string, error) {
	record, err := u.record(ctx, m)
	return record.GetName(), err
}

func (u *user) node(ctx context.Context, m machine) (*v1.Node, error) {
	name, err := u.name(ctx, m)
	if err != nil {
		return nil, err
	}
	return u.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
}

// bootID tells one start of a machine from the next. It is empty if the machine has no Node.
func (u *user) bootID(ctx context.Context, m machine) string {
	node, err := u.node(ctx, m)
	if err != nil {
		return ""
	}
	return node.Status.NodeInfo.BootID
}

func isReady(node *v1.Node) bool {
	return rig.Initialised(node) && slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
}

// awaitNode waits until the machine is installed, and has a Ready Node from another start than oldBootID.
func (u *user) awaitNode(ctx context.Context, m machine, oldBootID string) error {
	return await(ctx, "the Node of "+m.serial(), func() error {
		record, err := u.record(ctx, m)
		if err != nil {
			return err
		}
		if record.Install.GetState() == musterv1.Install_FAILED {
			return giveUp("%s; its screen is in %s", record.Install.Problem, m.screen())
		}
		node, err := u.node(ctx, m)
		if err != nil {
			return fmt.Errorf("%w; its screen is in %s", err, m.screen())
		}
		return errors.Join(
			unless(record.Install.GetState() == musterv1.Install_INSTALLED, "its installation is %s", record.Install.GetState()),
			unless(node.Status.NodeInfo.BootID != oldBootID, "it has not reported a new start"),
			unless(isReady(node), "it is not Ready"))
	})
}

// runOn runs a command on the machine that has this name or serial, and prints its output.
func (u *user) runOn(ctx context.Context, wanted, command string) error {
	for _, m := range u.machines {
		name, _ := u.name(ctx, m)
		if wanted == name || wanted == m.serial() {
			printed, err := m.shell(ctx, command)
			fmt.Print(printed)
			return err
		}
	}
	return fmt.Errorf("the lab has no machine %q; muster list shows them", wanted)
}
