package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func readYAML(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, yaml.Unmarshal(text, into))
}

// These files are merged with settings that we do not know. RKE2 exits if it finds cloud-provider-name
// beside node-external-ip, and a kubelet-arg without the + would replace the machine's own.
func TestTheFilesForK3sAndRKE2SetNothingThatCouldClash(t *testing.T) {
	t.Parallel()
	kubeletArgs := []any{"cloud-provider=external"}
	for _, distribution := range []string{"k3s", "rke2"} {
		for file, want := range map[string]map[string]any{
			"agent.yaml":  {"kubelet-arg+": kubeletArgs},
			"server.yaml": {"kubelet-arg+": kubeletArgs, "disable-cloud-controller": true},
		} {
			var got map[string]any
			readYAML(t, filepath.Join(rig.Root(), "deploy", "distributions", distribution, file), &got)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s/%s (-want +got):\n%s", distribution, file, diff)
			}
		}
	}
}

// checkKopsAddon checks that a channel names a manifest, and has its hash.
func checkKopsAddon(t *testing.T, channelFile, manifestFile string) {
	t.Helper()
	type addon struct{ Manifest, ManifestHash string }
	var channel struct{ Spec struct{ Addons []addon } }
	readYAML(t, channelFile, &channel)
	manifest, err := os.ReadFile(manifestFile)
	must(t, err)
	want := []addon{{filepath.Base(manifestFile), fmt.Sprintf("%x", sha256.Sum256(manifest))}}
	if diff := cmp.Diff(want, channel.Spec.Addons); diff != "" {
		t.Errorf("%s (-want +got):\n%s", channelFile, diff)
	}
}

// kOps applies an add-on again only when its hash changes.
func TestTheKopsAddonHasTheHashOfItsManifest(t *testing.T) {
	t.Parallel()
	deploy := filepath.Join(rig.Root(), "deploy")
	checkKopsAddon(t, filepath.Join(deploy, "distributions", "kops", "addon.yaml"), filepath.Join(deploy, "muster.yaml"))

	w := bare(t)
	must(t, os.Symlink(filepath.Join(rig.Root(), "scripts"), filepath.Join(w.rig.Dir, "scripts")))
	w.shell(w.commandsIn("docs/guides/distributions.md", "kOps")[0])
	checkKopsAddon(t, filepath.Join(w.rig.Dir, "addon.yaml"), filepath.Join(w.rig.Dir, "muster.yaml"))
}
