package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// checkRoll rolls through every machine under a Deployment of one pod. That pod must have run on more than one Node, and each
// machine must have started again, with its installer fetched that many times.
func checkRoll(action string, installs int) func(*user, context.Context) error {
	return func(u *user, ctx context.Context) error {
		bootIDs, counts := make([]string, len(u.machines)), make([]int, len(u.machines))
		for i, m := range u.machines {
			var err error
			if counts[i], err = m.installations(); err != nil {
				return err
			}
			bootIDs[i] = u.bootID(ctx, m)
		}
		hosts, err := u.hostsOfPodDuring(ctx, func() error {
			_, err := show(ctx, "roll", action, "--rack", "r12", "--name", action+"-"+strings.ToLower(rand.Text()[:6]), "--yes")
			return err
		})
		if err != nil {
			return err
		}
		say("  the pod has run on %s", strings.Join(sets.List(hosts), " and "))
		problems := []error{unless(len(hosts) > 1, "the pod has not moved")}
		for i, m := range u.machines {
			countNow, err := m.installations()
			problems = append(problems, err,
				unless(u.bootID(ctx, m) != bootIDs[i], "%s has not started again", m.serial()),
				unless(countNow == counts[i]+installs, "%s was installed %d times", m.serial(), countNow-counts[i]))
		}
		return errors.Join(problems...)
	}
}

// hostsOfPodDuring returns the Nodes on which a Deployment's pod was running while do ran. The pod must run again afterwards.
func (u *user) hostsOfPodDuring(ctx context.Context, do func() error) (sets.Set[string], error) {
	events := u.kube.CoreV1().Events(metav1.NamespaceDefault)
	name := "mover-" + strings.ToLower(rand.Text()[:6])
	if _, err := kubectl(ctx, "create", "deployment", name, "--image", podImage); err != nil {
		return nil, err
	}
	awaitPod := func() error {
		_, err := kubectl(ctx, "rollout", "status", "deployment/"+name, "--timeout=10m")
		return err
	}
	for _, step := range []func() error{awaitPod, do, awaitPod} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	started, err := events.List(ctx, metav1.ListOptions{FieldSelector: "reason=Started"})
	if err != nil {
		return nil, fmt.Errorf("list the kubelets' Events: %w", err)
	}
	hosts := sets.New[string]()
	for _, event := range started.Items {
		if strings.HasPrefix(event.InvolvedObject.Name, name) {
			hosts.Insert(event.Source.Host)
		}
	}
	_, err = kubectl(ctx, "delete", "deployment", name, "--cascade=foreground")
	return hosts, err
}
