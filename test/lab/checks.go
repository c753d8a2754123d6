package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A check starts with Ready Nodes, and leaves them so if it passes. So checks can run in any order, and again.
type check struct {
	name, promise string
	run           func(*user, context.Context) error
}

var checks = []check{
	{"cloud-init", "cloud-init status exits 0", onEach((*user).checkCloudInit)},
	{"pods", "a Deployment's pods run on every Node", (*user).checkPods},
	{"secrets", "a pod finds no token that still works", onEach((*user).checkSecrets)},
	{"power-cut", "after a power cut, a machine boots its disk and has its files", onEach((*user).checkPowerCut)},
	{"reinstall", "muster reinstall replaces the disk once, and the Node returns", onEach((*user).checkReinstall)},
	{"roll-reboot", "muster roll reboot restarts each machine, and a pod moves between them", checkRoll("reboot", 0)},
	{"roll-reinstall", "muster roll reinstall installs each machine once, and a pod moves between them", checkRoll("reinstall", 1)},
}

func onEach(run func(*user, context.Context, machine) error) func(*user, context.Context) error {
	return func(u *user, ctx context.Context) error {
		return u.each(func(m machine) error { return run(u, ctx, m) })
	}
}

func checkNames() []string {
	var names []string
	for _, c := range checks {
		names = append(names, c.name)
	}
	return names
}

// check runs the checks that are named, or else all. It stops at the first that fails.
func (u *user) check(ctx context.Context, names []string) error {
	for _, name := range names {
		if !slices.Contains(checkNames(), name) {
			return fmt.Errorf("there is no check %q; choose from %s", name, strings.Join(checkNames(), ", "))
		}
	}
	var results strings.Builder
	defer func() { fmt.Print("\n", &results) }()
	return u.following(ctx, func() error {
		for _, c := range checks {
			if len(names) > 0 && !slices.Contains(names, c.name) {
				continue
			}
			start := time.Now()
			err := step("Checking that "+c.promise, func() error { return c.run(u, ctx) })
			if err != nil {
				fmt.Fprintf(&results, "FAIL  %s\n", c.name)
				return err
			}
			fmt.Fprintf(&results, "ok    %-12s %s\n", c.name, time.Since(start).Round(time.Second))
		}
		return nil
	})
}

func (u *user) checkCloudInit(ctx context.Context, m machine) error {
	_, err := m.shell(ctx, "cloud-init status --wait --long")
	return err
}

func (u *user) checkPods(ctx context.Context) error {
	const manifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: check}
spec:
  replicas: %d
  selector: {matchLabels: {app: check}}
  template:
    metadata: {labels: {app: check}}
    spec:
      containers: [{name: pause, image: %q}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: check}}}
`
	if err := apply(ctx, fmt.Sprintf(manifest, len(u.machines), podImage)); err != nil {
		return err
	}
	if _, err := kubectl(ctx, "rollout", "status", "deployment/check", "--timeout=10m"); err != nil {
		return err
	}
	_, err := kubectl(ctx, "delete", "deployment", "check", "--cascade=foreground")
	return err
}

func (u *user) checkPowerCut(ctx context.Context, m machine) error {
	return u.restartKeepsDisk(ctx, m, "--off")
}

// restartKeepsDisk writes a file, has the BMC stop the machine in one way and start it, and looks for the file.
func (u *user) restartKeepsDisk(ctx context.Context, m machine, stop string) error {
	name, err := u.name(ctx, m)
	if err != nil {
		return err
	}
	file, err := writeFileOn(ctx, m)
	if err != nil {
		return err
	}
	oldBootID := u.bootID(ctx, m)
	scripts, err := m.scriptsFetched()
	if err != nil {
		return err
	}
	if err := showAll(ctx, []string{"power", name, stop, "--force"}, []string{"power", name, "--on"}); err != nil {
		return err
	}
	if err := u.awaitNode(ctx, m, oldBootID); err != nil {
		return err
	}
	if _, err := m.shell(ctx, "test -f "+file); err != nil {
		return err
	}
	scriptsNow, err := m.scriptsFetched()
	if err != nil {
		return err
	}
	if scriptsNow == scripts {
		return fmt.Errorf("%s did not try the network before its disk, so this proves nothing", name)
	}
	return u.checkCloudInit(ctx, m)
}

func writeFileOn(ctx context.Context, m machine) (string, error) {
	file := "/root/" + rand.Text()
	_, err := m.shell(ctx, "touch "+file+" && sync")
	return file, err
}

func (u *user) checkReinstall(ctx context.Context, m machine) error {
	name, err := u.name(ctx, m)
	if err != nil {
		return err
	}
	file, err := writeFileOn(ctx, m)
	if err != nil {
		return err
	}
	installs, err := m.installations()
	if err != nil {
		return err
	}
	if err := u.reinstall(ctx, m, name); err != nil {
		return err
	}
	if _, err := m.shell(ctx, "test ! -e "+file); err != nil {
		return err
	}
	if err := errors.Join(u.checkCloudInit(ctx, m), u.checkSecrets(ctx, m)); err != nil {
		return err
	}
	// The next start must not install it again.
	if err := u.restartKeepsDisk(ctx, m, "--shutdown"); err != nil {
		return err
	}
	installsNow, err := m.installations()
	return errors.Join(err, unless(installsNow == installs+1, "%s was installed %d times", name, installsNow-installs))
}

func (u *user) reinstall(ctx context.Context, m machine, name string) error {
	oldBootID := u.bootID(ctx, m)
	if _, err := show(ctx, "maintenance", "start", name, "--reason", "reinstall", "--drain", "--wait"); err != nil {
		return err
	}
	// Not --network-boot, which would itself ask for an installation.
	if err := showAll(ctx, []string{"reinstall", name}, []string{"power", name, "--cycle"}); err != nil {
		return err
	}
	if err := u.awaitNode(ctx, m, oldBootID); err != nil {
		return err
	}
	if _, err := show(ctx, "maintenance", "end", name); err != nil {
		return err
	}
	return await(ctx, name+" to take pods again", func() error {
		node, err := u.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return unless(!node.Spec.Unschedulable && len(node.Spec.Taints) == 0, "it has the taints %v", node.Spec.Taints)
	})
}
