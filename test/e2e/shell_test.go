package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// tryShell runs a script as a user would: in the rig's directory, with deploy/ there,
// and with muster, kubectl and helm set up for this world.
func (w *world) tryShell(script string) (string, error) {
	w.Helper()
	muster, err := rig.Build("cmd/muster")
	must(w, err)
	path, env := []string{filepath.Dir(muster)}, w.rig.Environment()
	if helm, err := rig.Tool("helm"); err == nil {
		path = append(path, filepath.Dir(helm))
	} else if strings.Contains(script, "helm") {
		must(w, err)
	}
	if w.cluster != nil {
		kubectl, err := rig.KubernetesProgram(w.cluster.Release, "kubectl")
		must(w, err)
		path, env = append(path, filepath.Dir(kubectl)), append(env, "KUBECONFIG="+w.cluster.Kubeconfig)
	}
	if w.daemon != nil {
		env = append(env, "MUSTER_DATA_DIR="+w.daemon.DataDir)
	}
	_ = os.Symlink(filepath.Join(rig.Root(), "deploy"), filepath.Join(w.rig.Dir, "deploy")) // unless it is there

	var stdout, stderr strings.Builder
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr = w.rig.Dir, &stdout, &stderr
	cmd.Env = append(env, "PATH="+strings.Join(append(path, os.Getenv("PATH")), ":"))
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", script, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (w *world) shell(script string) string {
	w.Helper()
	stdout, err := w.tryShell(script)
	must(w, err)
	return stdout
}

func (w *world) writeFile(name, content string) {
	w.Helper()
	must(w, os.WriteFile(filepath.Join(w.rig.Dir, name), []byte(content), 0o644))
}
