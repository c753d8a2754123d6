package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"
)

// The administrator follows the guide on one replica. The shim uses the other, and is never restarted.
func TestAShimWorksThroughARotationOfItsTokenAndOfTheCA(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.daemon.Kill()
	etcd, err := w.rig.StartEtcd(t.Context(), 1)
	must(t, err)
	other := w.startReplicas([]string{"--etcd", etcd[0].URL}, []string{"--etcd", etcd[0].URL})[1]

	guide := w.reader("docs/guides/rotate-credentials.md")
	tokenFile, caFile := filepath.Join(w.rig.Dir, "token"), filepath.Join(w.rig.Dir, "shim-ca.crt")
	guide.until("muster token rotate")
	w.shell("cp token first.token")
	copyFile(t, w.daemon.CAFile(), caFile)
	config := fmt.Sprintf("servers: [%q]\ncluster: prod\ntokenFile: %s\ncaFile: %s\n", other.GRPCAddr, tokenFile, caFile)
	w.startShimWith(config, "--leader-elect=false")

	// A new Node needs a call, and a changed record needs the watch.
	nodes := 0
	shimWorks := func() {
		t.Helper()
		nodes++
		name := fmt.Sprint("n", nodes)
		w.register(`{"name": %q, "addresses": [{"address": "192.0.2.%d"}]}`, name, nodes)
		w.awaitInitialised(w.join(name).Name)
		w.run("set", "n1", "--label", "latest="+name)
		w.awaitLabel("n1", "latest", name)
	}
	// Only a new connection shows whether the shim still trusts the daemon.
	reconnect := func() {
		t.Helper()
		other.Kill()
		must(t, other.Start(t.Context()))
	}
	shimWorks()

	w.run("token", "rotate", "prod-ccm") // the shim is not given this secret
	shimWorks()
	guide.until("muster ca add")
	shimWorks()
	w.shell("muster token rotate prod-ccm --grace 0 > token.new && mv token.new token")
	shimWorks()
	output, _ := w.muster("", "list", "--servers", other.GRPCAddr, "--ca-file", caFile, "--token-file", "first.token")
	if !strings.Contains(output, "was rotated") {
		t.Errorf("the first secret got: %s", output)
	}

	guide.until("muster ca promote")
	w.await(func() error {
		return unless(w.read(other.CAFile()) == w.read(w.daemon.CAFile()), "the other replica's ca.crt lacks the new CA")
	})
	reconnect()
	shimWorks()
	w.shell("cp shim-ca.crt old.crt; mv new-ca.crt shim-ca.crt")
	reconnect()
	shimWorks()

	guide.finish()
	w.await(func() error {
		return unless(w.read(other.CAFile()) == w.read(caFile), "the other replica's ca.crt still has the old CA")
	})
	output, _ = w.muster("", "list", "--servers", other.GRPCAddr, "--ca-file", "old.crt")
	if !strings.Contains(output, "cannot verify") {
		t.Errorf("a client of the old CA got: %s", output)
	}
	reconnect()
	shimWorks()
}

func TestAReleasedCAIsRotatedWithoutLosingReleasedClients(t *testing.T) {
	release := lastRelease(t)
	w := bare(t)
	w.daemon = w.rig.NewDaemon()
	w.daemon.Program = release.Muster
	must(t, w.daemon.Start(t.Context()))
	must(t, w.daemon.Stop())
	w.daemon.Program = ""
	must(t, w.daemon.Start(t.Context()))

	// newestCA returns the two ways to trust the newest CA, as flags.
	newestCA := func() []string {
		hash := regexp.MustCompile(`sha256:\w+`).FindString(w.run("ca", "list"))
		return []string{"--ca=" + w.run("ca", "list", "-o", "pem"), "--ca-hash=" + hash}
	}
	expect := func(step string, flags []string, want bool) {
		releasedCLI := *w.daemon
		releasedCLI.Program = release.Muster
		for _, flag := range flags {
			if _, _, err := releasedCLI.CLI(t.Context(), "", "list", flag); (err == nil) != want {
				t.Errorf("after %s, with %.20s: %v", step, flag, err)
			}
		}
	}
	old := newestCA()
	for _, step := range []string{"add", "promote", "drop"} {
		w.run("ca", step)
		expect(step, old, step != "drop")
		expect(step, newestCA(), true)
	}
}

func TestACloudConfigCanTrustTheUsersCertificate(t *testing.T) {
	t.Parallel()
	w := bare(t)
	certFile, keyFile := w.selfSigned()
	w.daemon = w.rig.NewDaemon("--tls-cert", certFile, "--tls-key", keyFile)
	must(t, w.daemon.Launch())
	w.await(func() error { _, err := w.muster("", "list"); return err })

	// generate returns what the command printed on both streams, once it has seen that the file works.
	generate := func() string {
		t.Helper()
		config, notes, err := w.daemon.CLI(t.Context(), "", "token", "create", "--role", "viewer", "-o", "cloud-config", "--trust-tls-cert")
		must(t, err)
		w.writeFile("cloud-config", config)
		w.run("list", "--config", "cloud-config")
		return config + notes
	}
	if output := generate(); strings.Contains(output, "serverName") || !strings.Contains(output, "stops working when") {
		t.Errorf("with one certificate that covers the address:\n%s", output)
	}

	chain, key, err := cert.GenerateSelfSignedCertKey("muster.example.com", nil, nil)
	must(t, err)
	must(t, os.WriteFile(certFile, chain, 0o600))
	must(t, os.WriteFile(keyFile, key, 0o600))
	if output := generate(); !strings.Contains(output, "serverName: muster.example.com") || strings.Contains(output, "warning") {
		t.Errorf("with a chain for another address:\n%s", output)
	}
	var config struct{ CA string }
	must(t, yaml.Unmarshal([]byte(w.read(filepath.Join(w.rig.Dir, "cloud-config"))), &config))
	_, ca, _ := strings.Cut(string(chain), "-----END CERTIFICATE-----\n")
	if config.CA != ca {
		t.Error("the cloud-config does not trust the chain's CA")
	}
}
