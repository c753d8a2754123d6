package e2e

import (
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func TestCloudInitAndKubeadmAcceptTheImagesProfile(t *testing.T) {
	t.Parallel()
	kubeadm, err := rig.KubernetesProgram(currentRelease, "kubeadm")
	must(t, err)
	w := withDaemon(t)
	w.addBondedMachine()
	w.run("set", "n1", "--cluster", "prod")
	w.writeFile("keys.pub", "ssh-ed25519 AAAAC3Nz a: {{ comment }}\nssh-rsa AAAAB3Nz+/=\n")
	w.shell(`
		deploy/images/write-profiles out http://192.0.2.2:8080/images/ keys.pub
		muster profile set default --template --generate-network-config \
			--ipxe out/profiles/node/ipxe --user-data out/profiles/node/user-data
		muster profile render n1 user-data > user-data`)

	if script := w.run("profile", "render", "n1", "ipxe"); !strings.Contains(script, "\nset images http://192.0.2.2:8080/images\n") {
		t.Errorf("the script does not name the web server:\n%s", script)
	}
	w.cloudInit("-c", `
import yaml
from cloudinit.config.schema import get_schema, validate_cloudconfig_schema
config = yaml.safe_load(open("user-data"))
validate_cloudconfig_schema(config, get_schema(), strict=True)
assert config["ssh_authorized_keys"] == ["ssh-ed25519 AAAAC3Nz", "ssh-rsa AAAAB3Nz+/="], config
open("join.yaml", "w").write(config["write_files"][-1]["content"])`)
	w.shell(kubeadm + " config validate --config join.yaml")
}

func TestTheImagesProfilesNeedAnAddressAndAPublicKey(t *testing.T) {
	t.Parallel()
	w := bare(t)
	w.writeFile("private", "-----BEGIN OPENSSH PRIVATE KEY-----\n")
	for args, want := range map[string]string{
		`""`:                       "make images URL=",
		`192.0.2.2/images`:         "make images URL=",
		`"http://192.0.2.2/a b"`:   "make images URL=",
		`http://192.0.2.2 private`: "holds no public key",
	} {
		_, err := w.tryShell("deploy/images/write-profiles out " + args)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
	w.shell("test ! -e out")
}
