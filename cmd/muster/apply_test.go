package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/cli/apply"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A checkout is a copy of the example under git, and the daemon that its pipeline drives.
type checkout struct {
	testDaemon
	dir string
}

func (r checkout) git(args ...string) {
	r.t.Helper()
	cmd := exec.CommandContext(r.t.Context(), "git", append([]string{"-C", r.dir, "-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
	cmd.Env = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	if output, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("git %v: %v\n%s", args, err, output)
	}
}

// commit replaces a text in a file. Without an old text it writes the file, and without either it deletes it.
func (r checkout) commit(file, old, text string) {
	r.t.Helper()
	path := filepath.Join(r.dir, file)
	before, _ := os.ReadFile(path) // it may be new
	if old != "" {
		text = strings.Replace(string(before), old, text, 1)
	}
	if text == "" {
		must(r.t, os.Remove(path))
	} else {
		must(r.t, os.WriteFile(path, []byte(text), 0o600))
	}
	r.git("add", "--all")
	r.git("commit", "--message", file)
}

// merge runs the pipeline's jobs.
func (r checkout) merge() {
	r.t.Helper()
	if _, err := r.run("", "diff", "-f", r.dir, "--prune"); !errors.Is(err, apply.ErrDiffers) {
		r.t.Fatalf("the diff before the apply gives %v", err)
	}
	r.muster("", "apply", "-f", r.dir, "--prune")
	r.muster("", "diff", "-f", r.dir, "--prune")
}

func (r checkout) machine(name string) *musterv1.Instance {
	r.t.Helper()
	in, err := r.GetInstance(r.t.Context(), &musterv1.GetInstanceRequest{Ref: name})
	must(r.t, err)
	return in
}

func TestARepositoryIsAppliedAndRevertedStepByStep(t *testing.T) {
	t.Parallel()
	r := checkout{startDaemon(t), t.TempDir()}
	must(t, os.CopyFS(r.dir, os.DirFS("../../examples/git/inventory")))
	r.git("init")
	r.git("add", "--all")
	r.git("commit", "--message", "first")
	r.merge()

	// Meanwhile, people and machines add what is theirs.
	const uuid = "4c4c4544-0037-3010-8058-b4c04f564421"
	r.muster("", "maintenance", "start", "r20-n01", "--reason", "a fan")
	r.muster("", "set", "r20-n01", "--label", "example.com/ticket=7")
	_, err := r.EnrollInstance(t.Context(), &musterv1.EnrollInstanceRequest{Instance: &musterv1.Instance{
		Name: "r20-n01", Hardware: &musterv1.Hardware{Serial: "0012345", Facts: &musterv1.HardwareFacts{CpuCores: 64}},
	}})
	must(t, err)
	r.muster("", "set", "r20-n02", "--uuid", uuid) // the write that a pool makes when it learns one
	r.muster("", "diff", "-f", r.dir, "--prune")
	id := r.machine("r20-n01").Id
	checkTheirs := func() {
		t.Helper()
		in := r.machine(id)
		if in.Maintenance.GetReason() != "a fan" || in.Labels["example.com/ticket"] != "7" || in.Hardware.Facts.GetCpuCores() != 64 ||
			r.machine("r20-n02").Hardware.SystemUuid != uuid {
			t.Fatalf("something is lost:\n%v\n%v", in, r.machine("r20-n02"))
		}
	}

	const rack, spare = "racks/r20.yaml", "kind: Machine\nname: r21-n01\n---\nkind: Subnet\nname: fra-b\ncidr: 203.0.113.0/24\n"
	steps := []struct{ name, file, old, text, command, want string }{
		{"add", "racks/r21.yaml", "", spare, "subnet list", "fra-b"},
		{"change", rack, "zone: fra-a", "zone: fra-b\nlabels: {tier: gold}", "list --zone fra-b -l tier=gold", "r20-n01"},
		{"change a profile", "profiles/worker.user-data", "hostname", "fqdn", "profile render r20-n01", "fqdn"},
		{"rename", rack, "name: r20-n01", "name: web-1", "get " + id, "web-1"},
		{"move", rack, "cluster: prod", "cluster: lab", "list --cluster lab", "web-1"},
		{"retire", rack, "pool: batch", "pool: batch\nstate: RETIRED", "list --state retired", "r20-n02"},
		{"prune", "racks/r21.yaml", "", "", "list --state retired", "r21-n01"},
	}
	var earlier []string
	for _, step := range steps {
		earlier = append(earlier, r.muster("", "export", "-o", "manifests"))
		r.commit(step.file, step.old, step.text)
		r.merge()
		checkTheirs()
		if got := r.muster("", strings.Fields(step.command)...); !strings.Contains(got, step.want) {
			t.Fatalf("after %s, muster %s lacks %s:\n%s", step.name, step.command, step.want, got)
		}
	}
	for i := len(steps) - 1; i >= 0; i-- {
		r.git("revert", "--no-edit", fmt.Sprint("HEAD~", 2*(len(steps)-1-i)))
		r.merge()
		checkTheirs()
		if got := r.muster("", "export", "-o", "manifests"); got != earlier[i] {
			t.Fatalf("reverting %s gives\n%s\nwant\n%s", steps[i].name, got, earlier[i])
		}
	}
}

func TestExportingAndApplyingChangesNoField(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.muster("", "apply", "-f", "../../examples/git/inventory")
	full := fullRecord(t)
	full.Source = ""
	full, err := d.CreateInstance(t.Context(), &musterv1.CreateInstanceRequest{Instance: full})
	must(t, err)
	exported := d.muster("", "export", "-o", "manifests")
	if strings.Contains(exported, "maintenance") || strings.Contains(exported, "systemUuid") {
		t.Errorf("the export takes over what is not the repository's:\n%s", exported)
	}
	d.muster(exported, "diff", "-f", "-", "--prune")
	d.muster(exported, "apply", "-f", "-", "--prune")
	after, err := d.GetInstance(t.Context(), &musterv1.GetInstanceRequest{Ref: full.Id})
	must(t, err)
	if changes := fields.Diff(full, after); len(changes) != 1 || !proto.Equal(changes[0], &musterv1.FieldChange{Field: "source", NewValue: "git"}) {
		t.Errorf("it has changed %v", changes)
	}
}
