package server

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// startWithIssuer returns a daemon that lets repo:acme/* edit, and a function that signs that issuer's JWTs.
func startWithIssuer(t *testing.T) (*daemon, func(subject string, life time.Duration) string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	keys, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public}}})
	must(t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil)
	must(t, err)
	const issuers = `issuers: [{name: ci, url: "https://ci.example", audience: muster, keys: %q,
  rules: [{subject: "repo:acme/*", grants: [editor]}, {subject: root, grants: [admin]}]}]`
	file := filepath.Join(t.TempDir(), "oidc.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, issuers, keys), 0o600))

	return startWith(t, Config{Store: openStore(t), OIDC: file}, defaultTimeouts), func(subject string, life time.Duration) string {
		raw, err := jwt.Signed(signer).Claims(jwt.Claims{
			Issuer: "https://ci.example", Audience: jwt.Audience{"muster"}, Subject: subject, Expiry: jwt.NewNumericDate(time.Now().Add(life)),
		}).Serialize()
		must(t, err)
		return raw
	}
}

func TestAQuietWatchEndsWithItsJWT(t *testing.T) {
	t.Parallel()
	d, sign := startWithIssuer(t)
	var watch musterv1.InventoryService_WatchInstancesClient
	await(t, "a watch opens within its JWT's life", func() bool {
		var err error
		watch, err = d.as(sign("repo:acme/a", 2*time.Second)).WatchInstances(t.Context(), new(musterv1.WatchInstancesRequest))
		must(t, err)
		_, err = watch.Recv()
		return err == nil
	})
	if _, err := watch.Recv(); status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), "the JWT expired") {
		t.Errorf("the watch ended with %v", err)
	}
}

func TestAPipelineIsNamedAsTextAndItsJWTIsNeverRepeated(t *testing.T) {
	t.Parallel()
	d, sign := startWithIssuer(t)
	pipeline := d.as(sign("repo:acme/<script>", time.Hour))
	pipeline.expect(`POST /v1/instances {'name':'n1'}`, 200, "")
	pipeline.expect("GET /v1/tokens", 403, "has the role editor")
	d.browser().expect("GET /ui/changes", 200, "ci:repo:acme/&lt;script&gt;", d.signIn("token="+d.secret))
	d.expect(`POST /v1/tokens {'name':'ci:repo','role':'viewer'}`, 400, "is not valid")

	pipeline.expect("POST /v1/console:signIn {}", 409, "does not open the console")
	d.browser().expect("POST /ui/sign-in token="+pipeline.secret, 401, "paste one")
	d.as(sign("root", time.Hour)).expectBoot("n1/meta-data", 403, "needs a token")

	said := d.expect("GET /v1/instances/"+pipeline.secret, 404, "[secret]") + d.logs.String()
	if strings.Contains(said, strings.Split(pipeline.secret, ".")[1][:20]) || !strings.Contains(said, "caller=ci:repo:acme/<script>") {
		t.Errorf("the JWT shows, or its subject does not, in:\n%s", said)
	}
}
