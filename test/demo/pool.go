package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc/credentials/insecure"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/scaling"
)

const poolName, spareName, podName = "gpu", "gpu-01", "training"

// Errorf and Cleanup make the demo a bmcsim.Owner.
func (d *demo) Errorf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (d *demo) Cleanup(f func())                  { d.cleanups = append(d.cleanups, f) }

func (d *demo) autoscalerAddress() string {
	return "unix:" + filepath.Join(d.rig.Dir, "autoscaler.sock")
}

func (d *demo) makePool(ctx context.Context) error {
	kubelet := &scaling.Kubelet{Machine: bmcsim.NewMachine("4c4c4544-0047-3010-8055-b4c04f563031", false), Name: spareName}
	bmc := bmcsim.NewRedfish(d, new(tls.Config))
	bmc.Attach(kubelet.Machine)
	go kubelet.Run(ctx, d.cluster)
	for _, command := range [][]string{
		{"pool", "set", poolName, "--cluster", "prod", "--allocatable", "cpu=4,memory=16Gi"},
		{"add", spareName, "--cluster", "prod", "--pool", poolName, "--zone", "fra-a", "--ip", "192.0.2.31",
			"--uuid", kubelet.UUID, "--bmc", "redfish://" + bmc.Address(), "--bmc-credentials", "lab"},
	} {
		if _, _, err := d.daemon.CLI(ctx, "", command...); err != nil {
			return err
		}
	}
	var err error
	if d.autoscaler, err = scaling.Dial(d.autoscalerAddress(), insecure.NewCredentials()); err != nil {
		return err
	}
	return d.awaitGroup(ctx, "the machine is not a usable spare", func(g scaling.Group) bool { return g.Max == 1 })
}

func (d *demo) awaitGroup(ctx context.Context, otherwise string, check func(scaling.Group) bool) error {
	return rig.Await(ctx, func() error {
		if err := d.autoscaler.Refresh(ctx); err != nil {
			return err
		}
		groups, err := d.autoscaler.Groups(ctx)
		if err == nil && !check(groups[poolName]) {
			err = errors.New(otherwise)
		}
		return err
	})
}

func (d *demo) createPod(ctx context.Context) error {
	scheduler, err := rig.KubernetesProgram(d.cluster.Release, "kube-scheduler")
	if err != nil {
		return err
	}
	if _, err := d.rig.Start(scheduler, "--kubeconfig="+d.cluster.Kubeconfig, "--leader-elect=false", "--secure-port=0"); err != nil {
		return err
	}
	account := &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}} // the controller manager would make it
	if _, err := d.cluster.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Create(ctx, account, metav1.CreateOptions{}); err != nil {
		return err
	}
	if _, err := d.cluster.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, scaling.NewPod(podName), metav1.CreateOptions{}); err != nil {
		return err
	}
	return d.awaitPod(ctx, "the scheduler has not looked at the pod", func(p *v1.Pod) bool { return len(p.Status.Conditions) > 0 })
}

func (d *demo) awaitPod(ctx context.Context, otherwise string, check func(*v1.Pod) bool) error {
	return rig.Await(ctx, func() (err error) {
		d.pod, err = d.cluster.CoreV1().Pods(metav1.NamespaceDefault).Get(ctx, podName, metav1.GetOptions{})
		if err == nil && !check(d.pod) {
			err = errors.New(otherwise)
		}
		return err
	})
}

func (d *demo) scaleUp(ctx context.Context) error {
	if err := d.autoscaler.Increase(ctx, poolName, 1); err != nil {
		return err
	}
	if err := d.awaitPod(ctx, "the pod still waits", func(p *v1.Pod) bool { return p.Spec.NodeName != "" }); err != nil {
		return err
	}
	return d.awaitGroup(ctx, "the machine is not serving", func(g scaling.Group) bool {
		return slices.Contains(slices.Collect(maps.Values(g.Instances)), "running")
	})
}

func (d *demo) printPool(ctx context.Context) error {
	power, _, err := d.daemon.CLI(ctx, "", "power", spareName)
	if err != nil {
		return err
	}
	pools, _, err := d.daemon.CLI(ctx, "", "pool", "list")
	if err != nil {
		return err
	}
	where := "is scheduled on " + d.pod.Spec.NodeName
	if d.pod.Spec.NodeName == "" {
		where = "waits: " + d.pod.Status.Conditions[0].Reason
	}
	fmt.Printf("\n%s\n%s\nThe pod %s %s\n\n", pools, power, podName, where)
	return nil
}
