package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// startReplicas replaces the world's daemon with the first of several, each with its own flags.
func (w *world) startReplicas(args ...[]string) (all []*rig.Daemon) {
	w.Helper()
	for _, args := range args {
		d := w.rig.NewDaemon(args...)
		if len(all) > 0 {
			copyFile(w, all[0].TokenFile(), d.TokenFile())
		}
		must(w, d.Start(w.Context()))
		all = append(all, d)
	}
	w.daemon = all[0]
	return all
}

func TestReplicasBehaveAsOne(t *testing.T) {
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 3)
	must(t, err)
	// Each knows one member only, so that it alone can lose etcd.
	replicas := w.startReplicas([]string{"--etcd", etcd[0].URL}, []string{"--etcd", etcd[1].URL})
	a, b, both := w.connect(replicas[0]), w.connect(replicas[1]), w.connect(replicas...)
	watch := func(d *rig.Daemon, secret string) musterv1.InventoryService_WatchInstancesClient {
		stream, err := w.connectAs(secret, d).WatchInstances(t.Context(), new(musterv1.WatchInstancesRequest))
		must(t, err)
		for event := new(musterv1.WatchInstancesResponse); event.Type != musterv1.WatchInstancesResponse_SYNCED; {
			event, err = stream.Recv()
			must(t, err)
		}
		return stream
	}

	w.subtest("a token that one makes works on the other, until the first revokes it", func(w *world) {
		token, err := a.CreateToken(t.Context(), &musterv1.CreateTokenRequest{Token: &musterv1.Token{Role: "viewer"}})
		must(w, err)
		stream := watch(replicas[1], token.Secret)
		w.register(`{"name": "n1"}`)
		if event, err := stream.Recv(); event.GetInstance().GetName() != "n1" {
			w.Errorf("the other's watch got %v, %v", event, err)
		}
		_, err = a.RevokeToken(t.Context(), &musterv1.RevokeTokenRequest{Ref: token.Name})
		must(w, err)
		_, getErr := w.connectAs(token.Secret, replicas[1]).GetInstance(t.Context(), &musterv1.GetInstanceRequest{Ref: "n1"})
		if _, err := stream.Recv(); status.Code(err) != codes.Unauthenticated || status.Code(getErr) != codes.Unauthenticated {
			w.Errorf("the watch got %v, and a read %v", err, getErr)
		}
	})

	w.subtest("one that loses etcd is not ready, and its clients go to the other", func(w *world) {
		stream := watch(replicas[1], "")
		etcd[1].Kill()
		if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
			w.Errorf("its watch ended with %v", err)
		}
		if _, err := replicas[1].REST(t.Context(), "GET", "/readyz", ""); !strings.Contains(fmt.Sprint(err), "503") {
			w.Errorf("/readyz: %v", err)
		}
		if _, err := b.GetInstance(t.Context(), &musterv1.GetInstanceRequest{Ref: "n1"}); status.Code(err) != codes.Unavailable {
			w.Errorf("a read that may be stale got %v", err)
		}
		for i := range 10 {
			_, err := both.CreateInstance(t.Context(), &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{Name: fmt.Sprint("meanwhile-", i)}})
			must(w, err)
		}

		must(w, etcd[1].Start())
		w.await(func() error {
			_, err := b.GetInstance(t.Context(), &musterv1.GetInstanceRequest{Ref: "meanwhile-9"})
			if status.Code(err) == codes.NotFound {
				w.Fatal("it answered before it had caught up")
			}
			return err
		})
	})

	w.subtest("the admin token can be replaced while they run", func(w *world) {
		w.run("token", "reset-admin", "--etcd", etcd[2].URL)
		w.run("get", "n1")
		if _, err := replicas[1].REST(t.Context(), "GET", "/v1/instances", ""); !strings.Contains(fmt.Sprint(err), "401") {
			w.Errorf("the old one got %v", err)
		}
	})
}

func TestAConsoleSessionWorksOnEveryReplica(t *testing.T) {
	t.Parallel()
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 1)
	must(t, err)
	replicas := w.startReplicas([]string{"--etcd", etcd[0].URL}, []string{"--etcd", etcd[0].URL})
	browser, err := replicas[0].SignIn(t.Context(), strings.TrimSpace(w.run("token", "create", "visitor", "--role", "viewer")))
	must(t, err)
	expect := func(method, url, want string) {
		t.Helper()
		if page, err := rig.Fetch(t.Context(), browser, method, url, ""); err != nil || !strings.Contains(page, want) {
			t.Errorf("%s: got %s (%v), want %s", url, page, err, want)
		}
	}
	expect("GET", replicas[1].URL()+"/ui/", "<b>visitor</b>")
	w.run("token", "revoke", "visitor")
	expect("GET", replicas[1].URL()+"/ui/", "<h1>Sign in</h1>")
}

// A member that loses power closes no connection. The daemon must not wait for gRPC to notice.
func TestASilentEtcdMember(t *testing.T) {
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 3)
	must(t, err)
	w.startReplicas([]string{"--etcd", etcd[0].URL + "," + etcd[1].URL + "," + etcd[2].URL})
	for i, member := range etcd {
		member.Signal(syscall.SIGSTOP)
		for j := range 6 {
			w.rest("GET", "/readyz", "")
			w.register(`{"name": "n%d-%d"}`, i, j)
		}
		member.Signal(syscall.SIGCONT)
		must(t, member.AwaitHealthy(t.Context()))
	}
}

// Daemons that outlive their etcd's data serve again once a backup is restored under them.
func TestRestoreUnderARunningDaemon(t *testing.T) {
	t.Parallel()
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 1)
	must(t, err)
	w.startReplicas([]string{"--etcd", etcd[0].URL})
	for i := range 150 { // several commits' worth
		w.register(`{"name": "n%d"}`, i)
	}
	w.run("backup", "backup")

	etcd[0].Kill()
	must(t, errors.Join(os.RemoveAll(etcd[0].DataDir), etcd[0].Start()))
	w.await(func() error {
		output, _ := w.muster("", "list")
		return unless(strings.Contains(output, "the token is not known here"), "the emptied daemon says %s", output)
	})
	w.run("restore", "backup", "--etcd", etcd[0].URL)
	w.await(func() error { _, err := w.muster("", "get", "n149"); return err })
	if !strings.Contains(w.daemon.Log(), "gone back in time") {
		t.Error("the log does not say what happened")
	}
}

func TestEtcdWithClientCertificates(t *testing.T) {
	t.Parallel()
	w := bare(t)
	crt, key := w.selfSigned()
	etcd, err := w.rig.StartEtcd(t.Context(), 1, "--cert-file", crt, "--key-file", key, "--trusted-ca-file", crt, "--client-cert-auth")
	must(t, err)

	w.daemon = w.rig.NewDaemon("--etcd", etcd[0].SecureURL)
	if err := w.daemon.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "x509") {
		t.Errorf("without the CA: %v", err)
	}
	w.daemon.Args = append(w.daemon.Args, "--etcd-ca", crt, "--etcd-cert", crt, "--etcd-key", key)
	must(t, w.daemon.Start(t.Context()))
	w.run("add", "n1")
}

// selfSigned returns the files of a certificate that is good as a CA, a server's and a client's.
func (w *world) selfSigned() (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(w, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IPAddresses: []net.IP{{127, 0, 0, 1}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(w, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(w, err)
	certFile, err = w.rig.WriteFile("crt", pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}))
	must(w, err)
	keyFile, err = w.rig.WriteFile("key", keyPEM)
	must(w, err)
	return certFile, keyFile
}

func TestALargeImportFitsEtcdsLimits(t *testing.T) {
	t.Parallel()
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 1)
	must(t, err)
	w.startReplicas([]string{"--etcd", etcd[0].URL})
	for shift, want := range []string{"1000 created", "1000 updated"} { // the second time, each takes its neighbour's address
		table := "name,ip\n"
		for i := range 1000 {
			table += fmt.Sprintf("n%d,2001:db8::%d\n", i, 1+i+shift)
		}
		if output, err := w.muster(table, "import", "-", "--force"); err != nil || !strings.Contains(output, want) {
			t.Fatalf("want %s, got %v", want, err)
		}
	}
}

func TestEtcdWithAPassword(t *testing.T) {
	t.Parallel()
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 1, "--bcrypt-cost", "4")
	must(t, err)
	for _, step := range [][2]string{
		{"user/add", `{"name": "root", "password": "right"}`}, {"role/add", `{"name": "root"}`},
		{"user/grant", `{"user": "root", "role": "root"}`}, {"enable", "{}"},
	} {
		_, err := rig.Fetch(t.Context(), http.DefaultClient, "POST", etcd[0].URL+"/v3/auth/"+step[0], step[1])
		must(t, err)
	}
	start := func(password string) error {
		file, err := w.rig.WriteFile("password", []byte(password))
		must(t, err)
		w.daemon = w.rig.NewDaemon("--etcd", etcd[0].URL, "--etcd-username", "root", "--etcd-password-file", file)
		return w.daemon.Start(t.Context())
	}
	if err := start("mistaken"); !strings.Contains(fmt.Sprint(err), "password") || strings.Contains(err.Error(), "mistaken") {
		t.Errorf("with the wrong password: %v", err)
	}
	must(t, start("right\r\n"))
	w.run("add", "n1")
}
