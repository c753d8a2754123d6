// Command demo shows muster's main jobs on a real API server. Run it with make demo.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/samplefleet"
	"github.com/muster-ccm/muster/internal/testing/scaling"
)

func main() {
	keep := flag.Bool("keep", false, "stay up until interrupted")
	flag.Parse()
	if err := run(*keep); err != nil {
		fmt.Fprintln(os.Stderr, "\nerror:", err)
		os.Exit(1)
	}
}

type demo struct {
	rig      *rig.Rig
	cluster  *rig.Cluster
	daemon   *rig.Daemon
	machines []string

	autoscaler *scaling.Client
	pod        *v1.Pod
	service    *v1.Service
	cleanups   []func()
}

func run(keep bool) (err error) {
	// A closed pipe must not end the demo before it has cleaned up. Nor may a program that the user has stopped.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	d := new(demo)
	d.rig, err = rig.New()
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, d.rig.Close())
		for _, cleanup := range d.cleanups {
			cleanup()
		}
	}()

	for _, s := range []struct {
		title    string
		do, show func(context.Context) error
	}{
		{"Building muster, muster-ccm and etcd", build, nil},
		{"Starting etcd and kube-apiserver", d.startCluster, nil},
		{"Starting muster, with TLS and tokens", d.startDaemon, nil},
		{"Registering examples/machines over REST", d.register, nil},
		{"Creating their Nodes, as kubelets would", d.createNodes, d.printNodes},
		{"Starting muster-ccm", d.initialise, d.printNodes},
		{"Making an address pool, and a Service of type LoadBalancer", d.createService, d.printService},
		{"Making a pool of one machine that is off, behind a simulated BMC", d.makePool, nil},
		{"Starting kube-scheduler, and creating a pod that fits no Node", d.createPod, d.printPool},
		{"Asking muster-ccm for one more Node, as cluster-autoscaler would", d.scaleUp, d.printPool},
	} {
		if err := step(s.title, func() error { return s.do(ctx) }); err != nil {
			return err
		}
		if s.show != nil {
			if err := s.show(ctx); err != nil {
				return err
			}
		}
	}

	if !keep {
		fmt.Println("Cleaning up. To try it by hand, run: make demo KEEP=1")
		return nil
	}
	admin, err := d.daemon.Client()
	if err != nil {
		return err
	}
	defer admin.Close()
	fleet, err := samplefleet.Fill(ctx, admin, d)
	if err != nil {
		return err
	}
	link, _, err := d.daemon.CLI(ctx, "", "console")
	if err != nil {
		return err
	}
	printInstructions(d, link)
	fleet.KeepReporting(ctx)
	fmt.Println("\nCleaning up.")
	return nil
}

func build(context.Context) error {
	for _, pkg := range []string{"cmd/muster", "cmd/muster-ccm", "test/etcd"} {
		if _, err := rig.Build(pkg); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) startCluster(ctx context.Context) (err error) {
	d.cluster, err = d.rig.StartCluster(ctx, "1.34")
	return err
}

func (d *demo) startDaemon(ctx context.Context) error {
	credentials, err := d.rig.WriteFile("bmc", []byte(samplefleet.BMCCredentials))
	if err != nil {
		return err
	}
	d.daemon = d.rig.NewDaemon("--bmc-credentials", credentials)
	return d.daemon.Start(ctx)
}

func (d *demo) register(ctx context.Context) error {
	files, err := filepath.Glob(filepath.Join(rig.Root(), "examples", "machines", "*.json"))
	if err != nil {
		return err
	}
	for _, file := range files {
		body, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		reply, err := d.daemon.REST(ctx, http.MethodPost, "/v1/instances", string(body))
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		var record struct{ Name string }
		if err := json.Unmarshal([]byte(reply), &record); err != nil {
			return err
		}
		d.machines = append(d.machines, record.Name)
	}
	return nil
}

func (d *demo) createNodes(ctx context.Context) error {
	for _, name := range d.machines {
		if _, err := d.cluster.CoreV1().Nodes().Create(ctx, rig.NewNode(name), metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) initialise(ctx context.Context) error {
	config, err := d.daemon.CloudConfig(ctx, "prod", "--scale")
	if err != nil {
		return err
	}
	config += fmt.Sprintf("autoscaler: {listen: %q}\nloadBalancers: {enabled: true}\n", d.autoscalerAddress())
	shim, err := d.rig.StartShim(d.cluster.Kubeconfig, config)
	if err != nil {
		return err
	}
	return shim.Await(ctx, func() error {
		nodes, err := d.cluster.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, node := range nodes.Items {
			if !rig.Initialised(&node) {
				return fmt.Errorf("%s is still waiting", node.Name)
			}
		}
		return nil
	})
}
