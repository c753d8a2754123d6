package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/terraform"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A workspace is a directory in which real OpenTofu runs the built provider against a daemon of its own.
type workspace struct {
	*testing.T
	*client.Client
	rig            *rig.Rig
	daemon         *rig.Daemon
	tofu, provider string
	// settings is the body of the provider's block, and env has more variables for tofu.
	settings string
	env      []string
}

func must(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, rig.ErrMissing) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func newWorkspace(t *testing.T) *workspace {
	t.Parallel()
	w := &workspace{T: t}
	var err error
	w.tofu, err = rig.Tool("tofu")
	must(t, err)
	w.provider, err = rig.Build("cmd/terraform-provider-muster")
	must(t, err)
	w.rig, err = rig.New()
	must(t, err)
	t.Cleanup(func() { must(t, w.rig.Close()) })
	w.startDaemon()
	w.installFrom(fmt.Sprintf("dev_overrides {\n%q = %q\n}", terraform.Address, filepath.Dir(w.provider)))
	return w
}

// startDaemon starts an empty daemon, which the provider finds by its data directory.
func (w *workspace) startDaemon() {
	w.daemon = w.rig.NewDaemon()
	must(w.T, w.daemon.Start(w.Context()))
	c, err := w.daemon.Client()
	must(w.T, err)
	w.Cleanup(func() { c.Close() })
	w.Client = c
}

// installFrom gives tofu its only way to find providers, so that it asks no registry.
func (w *workspace) installFrom(method string) {
	w.writeFile("tofurc", "provider_installation {\n"+method+"\n}\n")
}

func (w *workspace) writeFile(name, content string) {
	must(w.T, os.WriteFile(filepath.Join(w.rig.Dir, name), []byte(content), 0o600))
}

// configure replaces the configuration.
func (w *workspace) configure(resources ...string) {
	w.writeFile("main.tf", fmt.Sprintf("terraform {\nrequired_providers {\nmuster = { source = %q }\n}\n}\nprovider \"muster\" {\n%s\n}\n%s\n",
		terraform.Address, w.settings, strings.Join(resources, "\n")))
}

// try runs tofu. Its output is on one line, with single spaces.
func (w *workspace) try(command string, args ...string) (string, error) {
	options := map[string][]string{"apply": {"-auto-approve"}, "destroy": {"-auto-approve"}}[command]
	cmd := exec.CommandContext(w.Context(), w.tofu, append(append([]string{command, "-no-color"}, options...), args...)...)
	cmd.Dir = w.rig.Dir
	cmd.Env = append(w.rig.Environment(), "TF_CLI_CONFIG_FILE="+filepath.Join(w.rig.Dir, "tofurc"), "TF_INPUT=0",
		"TF_DISABLE_PLUGIN_TLS=1", "MUSTER_DATA_DIR="+w.daemon.DataDir)
	cmd.Env = append(cmd.Env, w.env...)
	output, err := cmd.CombinedOutput()
	return strings.Join(strings.Fields(string(output)), " "), err
}

func (w *workspace) run(command string, args ...string) string {
	w.Helper()
	output, err := w.try(command, args...)
	if err != nil {
		w.Fatalf("tofu %s: %v: %s", command, err, output)
	}
	return output
}

// refused runs a command that must fail with these words, and write nothing.
func (w *workspace) refused(command string, words ...string) {
	w.Helper()
	before := w.changes()
	output, err := w.try(command)
	if err == nil || w.changes() != before {
		w.Fatalf("tofu %s ended with %v, and made %d changes: %s", command, err, w.changes()-before, output)
	}
	w.contains(output, words...)
}

func (w *workspace) planIsEmpty() {
	w.Helper()
	if output := w.run("plan", "-detailed-exitcode"); strings.Contains(output, "changed outside") {
		w.Fatal(output)
	}
}

func (w *workspace) contains(text string, words ...string) {
	w.Helper()
	for _, want := range words {
		if !strings.Contains(text, want) {
			w.Errorf("no %q in: %s", want, text)
		}
	}
}

func (w *workspace) lacks(text string, words ...string) {
	w.Helper()
	for _, unwanted := range words {
		if strings.Contains(text, unwanted) {
			w.Errorf("%q is in: %s", unwanted, text)
		}
	}
}

// muster runs a command of the CLI's, whose arguments have no spaces.
func (w *workspace) muster(command string) string {
	w.Helper()
	output, _, err := w.daemon.CLI(w.Context(), "", strings.Fields(command)...)
	must(w.T, err)
	return output
}

// rest returns an answer without its white space.
func (w *workspace) rest(method, path, body string) string {
	w.Helper()
	answer, err := w.daemon.REST(w.Context(), method, "/v1/"+path, body)
	must(w.T, err)
	return strings.Join(strings.Fields(answer), "")
}

func (w *workspace) changes() int {
	list, err := w.ListChanges(w.Context(), new(musterv1.ListChangesRequest))
	must(w.T, err)
	return len(list.Changes)
}

func (w *workspace) machine(ref string) *musterv1.Instance {
	w.Helper()
	machine, err := w.GetInstance(w.Context(), &musterv1.GetInstanceRequest{Ref: ref})
	must(w.T, err)
	return machine
}

func (w *workspace) count(filter *musterv1.ListInstancesRequest) int {
	list, err := w.ListInstances(w.Context(), filter)
	must(w.T, err)
	return len(list.Instances)
}

// reportReady gives each machine of the cluster prod a Ready Node.
func (w *workspace) reportReady() {
	req := &musterv1.ReportNodesRequest{Cluster: "prod", ShimVersion: "v9"}
	for machine, err := range w.Instances(w.Context(), &musterv1.ListInstancesRequest{Cluster: "prod"}) {
		must(w.T, err)
		req.Nodes = append(req.Nodes, &musterv1.Node{
			Name: machine.Name, InstanceId: machine.Id, ProviderId: machine.ProviderId, Outcome: musterv1.InstanceNode_MANAGED, Ready: true,
		})
	}
	_, err := w.ReportNodes(w.Context(), req)
	must(w.T, err)
}
