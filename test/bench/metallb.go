package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// rowsVariable is set for a bench that runs in its own network namespace. It names the file for that bench's rows.
const rowsVariable = "BENCH_ROWS"

// metallb compares how fast muster and MetalLB's controller give waiting Services their addresses. They take turns, and
// each turn gets a new API server.
func (b *bench) metallb() {
	file := os.Getenv(rowsVariable)
	if file == "" {
		b.runInNamespace("metallb") // MetalLB's health probe cannot be kept to loopback
		return
	}
	var ours, theirs series
	for range slowRounds {
		ours.add(b.serveWaitingServices((*bench).prepareShim))
		theirs.add(b.serveWaitingServices((*bench).prepareMetalLB))
	}
	b.compareRounds("Give 2,000 waiting Services their addresses", ours, "MetalLB's controller", theirs, atLeast(2))
	check(os.WriteFile(file, must(json.Marshal(b.rows)), 0o600))
}

// runInNamespace runs a suite in a network namespace that has only loopback, and adds its rows to the report.
func (b *bench) runInNamespace(suite string) {
	file := must(b.WriteFile("rows", nil))
	cmd := exec.CommandContext(b.ctx, "unshare", "--map-root-user", "--net",
		"sh", "-c", `ip link set lo up && exec "$0" -only "$1"`, must(os.Executable()), "^"+suite+"$")
	cmd.Env, cmd.Stderr = append(os.Environ(), rowsVariable+"="+file), os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("the suite %s, in its own network namespace: %w", suite, err))
	}
	var rows [][]string
	check(json.Unmarshal(must(os.ReadFile(file)), &rows))
	b.rows = append(b.rows, rows...)
}

// serveWaitingServices returns how many Services get their address per second. prepare gives an allocator its pool, and
// returns the function that starts it.
func (b *bench) serveWaitingServices(prepare func(*bench, *rig.Cluster) (start func())) measurement {
	turn := &bench{Rig: must(rig.New()), report: b.report, ctx: b.ctx}
	defer func() { check(turn.Close()) }()
	c := must(turn.StartCluster(b.ctx, release))
	start := prepare(turn, c)
	turn.createWaitingServices(c)
	changed := turn.watchServices(c)
	defer changed.Stop()

	took := timed(func() {
		start()
		awaitOwnAddresses(changed)
	})
	return measurement{manyServices / took.value, "/s"}
}

func (b *bench) prepareShim(c *rig.Cluster) (start func()) {
	inv := b.newInventory()
	inv.addAddressPool()
	config := must(inv.CloudConfig(b.ctx, cluster)) + "loadBalancers: {enabled: true}\n"
	return func() { must(b.StartShim(c.Kubeconfig, config)) }
}

// metalLBObjects has the pool, and the Pod that the controller takes for its own.
const metalLBObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: metallb-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: metallb-system}}
---
apiVersion: v1
kind: Pod
metadata: {name: controller, namespace: metallb-system}
spec: {containers: [{name: controller, image: unused}]}
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: lan, namespace: metallb-system}
spec: {addresses: [` + serviceRange + `]}
`

func (b *bench) prepareMetalLB(c *rig.Cluster) (start func()) {
	program := must(rig.Tool("controller"))
	kubectl := func(args ...string) {
		p := must(b.Start(must(rig.KubernetesProgram(release, "kubectl")), append(args, "--kubeconfig", c.Kubeconfig)...))
		if err := p.Wait(); err != nil {
			check(fmt.Errorf("kubectl %s: %w\n%s", args[0], err, p.Log()))
		}
	}
	kubectl("create", "-f", filepath.Join(filepath.Dir(program), "metallb-crds.yaml"))
	kubectl("wait", "--for", "condition=established", "crd", "--all")
	kubectl("create", "-f", must(b.WriteFile("metallb", []byte(metalLBObjects))))
	return func() {
		must(b.Start("env", "KUBECONFIG="+c.Kubeconfig, program,
			"--namespace=metallb-system", "--pod-name=controller", "--webhook-mode=disabled", "--port=0"))
	}
}
