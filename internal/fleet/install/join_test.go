package install_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type joinList = []*musterv1.WatchJoinTokensResponse_Installation

const joinToken = "abcdef.0123456789abcdef"

func newJoiningRack(t *testing.T) rack {
	r := newRack(t)
	r.putProfile(profile.Default, `'userData':'{{.Join.Token}} {{.Join.Endpoint}} {{.Join.K3sToken}}'`)
	return r
}

// watchJoinTokens returns a function that waits for a list of some length.
func (r rack) watchJoinTokens(t *testing.T, cluster string) func(length int) joinList {
	lists := make(chan joinList, 1000)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		defer close(lists)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		req := &musterv1.WatchJoinTokensRequest{Cluster: cluster}
		_ = r.Installs.WatchJoinTokens(ctx, fleettest.Tester, req, func(list *musterv1.WatchJoinTokensResponse) error {
			lists <- list.Installations
			return nil
		})
	})
	return func(length int) joinList {
		t.Helper()
		for list := range lists {
			if len(list) == length {
				return list
			}
		}
		t.Fatalf("%s never had %d installations", cluster, length)
		return nil
	}
}

func tokensFor(cluster string, list joinList) *musterv1.GiveJoinTokensRequest {
	req := &musterv1.GiveJoinTokensRequest{Cluster: cluster, Endpoint: cluster + ":6443", CaCertHash: "sha256:" + strings.Repeat("a", 64)}
	for _, in := range list {
		req.Tokens = append(req.Tokens, &musterv1.GiveJoinTokensRequest_Token{InstallationId: in.Id, InstanceId: in.InstanceId, Token: joinToken})
	}
	return req
}

func (r rack) giveJoinTokens(cluster string, list joinList) {
	r.T.Helper()
	_, err := r.Installs.GiveJoinTokens(r.T.Context(), fleettest.Tester, tokensFor(cluster, list))
	fleettest.Must(r.T, err)
}

func TestAnInstallerWaitsForTheJoinTokenOfItsOwnInstallation(t *testing.T) {
	r := newJoiningRack(t)
	await := r.watchJoinTokens(t, "prod")
	await(0)
	r.gets("n1", "ipxe", install.Soon, "waits for its join token")
	first := await(1)
	r.giveJoinTokens("edge", first)
	r.gets("n1", "ipxe", install.Soon, "waits for its join token")

	fleettest.Must(t, r.reinstall(true))
	await(0)
	r.gets("n1", "ipxe", install.Soon, "waits for its join token")
	second := await(1)
	r.giveJoinTokens("prod", first)
	r.gets("n1", "ipxe", install.Soon, "waits for its join token")

	r.giveJoinTokens("prod", second)
	if given := await(1)[0]; !given.HasToken || second[0].HasToken {
		t.Errorf("the list had %v, and then %v", second[0], given)
	}
	r.is("n1", install.Wanted, "")
	seed := r.gets("n1", "ipxe", install.Served, "install").Seed
	r.gets(seed, "user-data", install.Served, joinToken+" prod:6443 K10"+strings.Repeat("a", 64)+"::"+joinToken)
	r.done(seed)
	await(0)
}

func TestAMachineThatMovesDoesNotJoinItsFormerCluster(t *testing.T) {
	r := newJoiningRack(t)
	prod, edge := r.watchJoinTokens(t, "prod"), r.watchJoinTokens(t, "edge")
	r.gets("n1", "ipxe", install.Soon, "cluster prod")
	r.giveJoinTokens("prod", prod(1))
	r.OK(r.Patch("n1", "{'cluster':'edge'}", "cluster"))
	prod(0)
	r.gets("n1", "user-data", install.Soon, "cluster edge")
	r.giveJoinTokens("edge", edge(1))
	r.gets("n1", "user-data", install.Served, "edge:6443")
}

func TestAnInstallationThatRunsOutOfTimeLeavesTheListWithoutAnyWrite(t *testing.T) {
	r := newJoiningRack(t)
	r.putProfile(profile.Default, "'installTimeout':'0.050s'")
	await := r.watchJoinTokens(t, "prod")
	r.gets("n1", "user-data", install.Soon, "waits for its join token")
	r.giveJoinTokens("prod", await(1))
	r.gets("n1", "user-data", install.Served, joinToken)
	await(0)
	r.is("n1", install.Failed, "in time")
}

func TestManyJoinTokensFitASmallStore(t *testing.T) {
	const machines = 130
	r := rack{fleettest.OpenNarrow(t)}
	r.putProfile(profile.Default, `'template':true,'userData':'{{.Join.Token}}'`)
	for i := range machines {
		r.OK(r.Create(fmt.Sprintf("{'name':'n%d','cluster':'prod'}", i)))
		r.gets(fmt.Sprint("n", i), "user-data", install.Soon, "waits for its join token")
	}
	r.giveJoinTokens("prod", r.watchJoinTokens(t, "prod")(machines))
	for _, in := range r.watchJoinTokens(t, "prod")(machines) {
		if !in.HasToken {
			t.Errorf("%s has no token", in.InstanceName)
		}
	}
}

func TestBadJoinTokensAreRefused(t *testing.T) {
	r := newJoiningRack(t)
	for want, spoil := range map[string]func(*musterv1.GiveJoinTokensRequest){
		"is not HOST:PORT":                    func(req *musterv1.GiveJoinTokensRequest) { req.Endpoint = "two words:6443" },
		"64 hexadecimal digits":               func(req *musterv1.GiveJoinTokensRequest) { req.CaCertHash = "" },
		"is not a Kubernetes bootstrap token": func(req *musterv1.GiveJoinTokensRequest) { req.Tokens[0].Token += "\n" },
	} {
		req := tokensFor("prod", joinList{{Id: "any", InstanceId: "1"}})
		spoil(req)
		_, err := r.Installs.GiveJoinTokens(t.Context(), fleettest.Tester, req)
		fleettest.Refused(t, err, refusal.Invalid, want)
	}
	_, err := r.Installs.GiveJoinTokens(t.Context(), auth.Caller{Name: "shim", Clusters: auth.Only("edge")}, tokensFor("prod", nil))
	fleettest.Refused(t, err, refusal.Forbidden, "edge")
}
