package pki

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// putFormat1CA stores a CA like those of the first release, which allow no intermediate certificate.
func putFormat1CA(t *testing.T, l *ledger.Ledger) {
	ca, err := newCA(time.Now())
	must(t, err)
	ca.Leaf.MaxPathLen, ca.Leaf.MaxPathLenZero = 0, true
	der, err := ca.sign(ca.Leaf, ca.Leaf.PublicKey)
	must(t, err)
	_, keyPEM := pem.Decode(ca.stored)
	must(t, l.Write(t.Context(), func(*ledger.Snapshot) ([]store.Op, error) {
		return []store.Op{{Bucket: bucket, Key: currentKey, Value: append(certificatePEM(der), keyPEM...)}}, nil
	}))
}

// A site is a gRPC server and an HTTPS server that use an issuer's certificates.
type site struct {
	t                *testing.T
	grpcAddress, url string
}

func startSite(t *testing.T, l *ledger.Ledger) site {
	issuer, err := NewIssuer(l, nil)
	must(t, err)
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return issuer.Certificate(net.IP{127, 0, 0, 1}, time.Now())
	}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	web := httptest.NewUnstartedServer(http.NotFoundHandler())
	web.Listener = tls.NewListener(web.Listener, config)
	web.Start()
	t.Cleanup(web.Close)
	return site{t, listener.Addr().String(), "https://" + web.Listener.Addr().String()}
}

// expectTrust connects in each way that a client can trust a CA.
func (s site) expectTrust(when string, ca *musterv1.Authority, want bool) {
	s.t.Helper()
	for way, config := range map[string]client.Config{"ca": {CA: ca.Certificate}, "caHash": {CAHash: ca.Hash}} {
		config.Servers = []string{s.grpcAddress}
		c, err := client.New(config)
		must(s.t, err)
		_, err = c.CreateToken(s.t.Context(), new(musterv1.CreateTokenRequest))
		must(s.t, c.Close())
		connected := status.Code(err) == codes.Unimplemented
		if connected != want || !connected && !strings.Contains(err.Error(), "x509: ") {
			s.t.Errorf("%s, a client with %s got %v", when, way, err)
		}
	}

	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") != "true" {
		return
	}
	file := filepath.Join(s.t.TempDir(), "ca.crt")
	must(s.t, os.WriteFile(file, []byte(ca.Certificate), 0o600))
	output, err := exec.Command("curl", "-sS", "--noproxy", "*", "--cacert", file, s.url).CombinedOutput()
	if (err == nil) != want {
		s.t.Errorf("%s, curl got %v: %s", when, err, output)
	}
}

func TestClientsOfBothCAsConnectUntilTheOldOneIsDropped(t *testing.T) {
	l := openLedger(t)
	putFormat1CA(t, l)
	authorities, s := Authorities{l}, startSite(t, l)

	for _, round := range []string{"from a CA of format 1", "from a later CA"} {
		all, err := authorities.List(t.Context())
		must(t, err)
		old := all[0]
		s.expectTrust(round+", at first", old, true)

		next, err := authorities.Add(t.Context(), admin, new(musterv1.AddAuthorityRequest))
		must(t, err)
		s.expectTrust(round+", with the old CA after add", old, true)
		s.expectTrust(round+", with the new CA after add", next, true)

		_, err = authorities.Promote(t.Context(), admin, new(musterv1.PromoteAuthorityRequest))
		must(t, err)
		s.expectTrust(round+", with the old CA after promote", old, true)
		s.expectTrust(round+", with the new CA after promote", next, true)

		_, err = authorities.Drop(t.Context(), admin, new(musterv1.DropAuthorityRequest))
		must(t, err)
		s.expectTrust(round+", with the old CA after drop", old, false)
		s.expectTrust(round+", with the new CA after drop", next, true)
	}
}

func TestAChainThatLinksTwoCAsIsUselessAfterThreeDays(t *testing.T) {
	l := openLedger(t)
	must(t, EnsureCA(t.Context(), l, admin))
	_, err := Authorities{l}.Add(t.Context(), admin, new(musterv1.AddAuthorityRequest))
	must(t, err)
	chain, err := tableOf(l.Latest()).issue([]string{client.OwnName}, time.Now())
	must(t, err)
	for i, der := range chain.Certificate {
		cert, err := x509.ParseCertificate(der)
		must(t, err)
		if time.Until(cert.NotAfter) > 72*time.Hour {
			t.Errorf("certificate %d lasts until %v", i, cert.NotAfter)
		}
	}
}

func TestAStepOutOfOrderSaysWhatToDoAndChangesNothing(t *testing.T) {
	l := openLedger(t)
	a, ctx := Authorities{l}, t.Context()
	add := func() (*musterv1.Authority, error) { return a.Add(ctx, admin, new(musterv1.AddAuthorityRequest)) }
	promote := func() (*musterv1.Authority, error) {
		return a.Promote(ctx, admin, new(musterv1.PromoteAuthorityRequest))
	}
	drop := func(name string) func() (*musterv1.Authority, error) {
		return func() (*musterv1.Authority, error) {
			return a.Drop(ctx, admin, &musterv1.DropAuthorityRequest{Name: name})
		}
	}
	refused := func(step func() (*musterv1.Authority, error), want string) {
		t.Helper()
		before := l.Latest().Head
		_, err := step()
		if !strings.Contains(fmt.Sprint(err), want) || l.Latest().Head != before {
			t.Errorf("got %v, want %q and no write", err, want)
		}
	}

	refused(add, "there is no CA to rotate")
	must(t, EnsureCA(ctx, l, admin))
	first := Bundle(l.Latest())
	refused(promote, "make one with muster ca add")
	refused(drop(""), "there is no second CA")

	next, err := add()
	must(t, err)
	refused(add, "has been added already")
	refused(drop(""), "run muster ca promote first")
	refused(drop("other"), "no CA is named")
	refused(drop(tableOf(l.Latest()).current.name()), "is the current CA")
	_, err = drop(next.Name)()
	must(t, err)
	if Bundle(l.Latest()) != first {
		t.Error("giving up a rotation did not leave the first CA alone")
	}

	_, err = add()
	must(t, err)
	_, err = promote()
	must(t, err)
	refused(promote, "finish with muster ca drop")
	refused(add, "the last rotation is not finished")
}
