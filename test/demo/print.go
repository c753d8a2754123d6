package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// step prints a title and runs do. It prints a dot every five seconds until do returns.
func step(title string, do func() error) error {
	fmt.Print(title, " ")
	began, done := time.Now(), make(chan error)
	go func() { done <- do() }()
	for {
		select {
		case <-time.After(5 * time.Second):
			fmt.Print(".")
		case err := <-done:
			if err == nil {
				fmt.Printf(" done in %.0fs\n", time.Since(began).Seconds())
			}
			return err
		}
	}
}

func (d *demo) printNodes(ctx context.Context) error {
	nodes, err := d.cluster.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(os.Stdout, 6, 4, 3, ' ', 0)
	fmt.Fprintln(w, "\nNODE\tPROVIDER-ID\tADDRESSES\tZONE\tTAINTS")
	for _, node := range nodes.Items {
		var addresses, taints []string
		for _, a := range node.Status.Addresses {
			if a.Type != v1.NodeHostName {
				addresses = append(addresses, a.Address)
			}
		}
		for _, t := range node.Spec.Taints {
			taints = append(taints, path.Base(t.Key))
		}
		cells := []string{
			node.Name, node.Spec.ProviderID, strings.Join(addresses, ","),
			node.Labels[v1.LabelTopologyZone], strings.Join(taints, ","),
		}
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "<none>")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	fmt.Fprintln(w)
	return w.Flush()
}

func printInstructions(d *demo, link string) {
	cache := filepath.Join(rig.Root(), ".cache")
	programs := filepath.Join(cache, "bin") + ":" + filepath.Join(cache, "kubernetes", d.cluster.Release, "bin")
	fmt.Printf(`Everything is running, with its logs in %s. Three made-up clusters have been added.

This link signs you in to the console, within two minutes; muster console prints another.
Your browser will warn about the daemon's own certificate.

  %s
In another terminal:

  export PATH=%s:"$PATH"
  export KUBECONFIG=%s MUSTER_DATA_DIR=%s

  kubectl get nodes -L topology.kubernetes.io/zone
  muster list
  muster set r12-n07 --zone fra-c
  curl --cacert "$MUSTER_DATA_DIR/ca.crt" --oauth2-bearer "$(cat "$MUSTER_DATA_DIR/admin.token")" \
    %s/v1/instances/r12-n07

Press Ctrl-C, or kill %d, to stop and clean up.
`, d.rig.Dir, link, shellQuote(programs), shellQuote(d.cluster.Kubeconfig), shellQuote(d.daemon.DataDir),
		d.daemon.URL(), os.Getpid())
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
