package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Records and Nodes draw on these few values, so that they collide in every way.
var (
	someNames = []string{"a", "a.one.test", "a.two.test", "b", "b.one.test", "c", "d", "192", "192.0.2.1", "192.0.2.2"}
	someIPs   = []string{"192.0.2.1", "192.0.2.2", "2001:DB8:0::1", "::ffff:192.0.2.3"}
	someUUIDs = []string{
		"", "00112233-4455-6677-8899-aabbccddeeff", "33221100554477668899AABBCCDDEEFF",
		"{aaaaaaa0-0000-0000-0000-00000000000b}", "urn:uuid:a0aaaaaa-0000-0000-0000-00000000000b",
	}
	someProviderIDs = []string{"", "", "", "k3s://1", "k3s://2"}
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// changeAtRandom makes one call, which the daemon may refuse.
func (w *world) changeAtRandom(daemon *client.Client, random *rand.Rand) {
	w.Helper()
	ctx, id := w.Context(), fmt.Sprint("i", random.IntN(5))
	in := &musterv1.Instance{
		Id: id, Name: pick(random, someNames...), Cluster: pick(random, "", "prod"), ProviderId: pick(random, someProviderIDs...),
		Aliases:   pick(random, nil, []string{pick(random, someNames...)}),
		Addresses: []*musterv1.Address{{Type: pick(random, "InternalIP", "ExternalIP"), Address: pick(random, someIPs...)}},
		Hardware:  &musterv1.Hardware{SystemUuid: pick(random, someUUIDs...)},
	}
	var err error
	switch what := pick(random, "create", "create", "retire", "reinstate", "purge", "name", "aliases", "addresses", "hardware", "provider_id"); what {
	case "create":
		_, err = daemon.CreateInstance(ctx, &musterv1.CreateInstanceRequest{Instance: in})
	case "retire":
		_, err = daemon.RetireInstance(ctx, &musterv1.RetireInstanceRequest{Ref: id})
	case "reinstate":
		_, err = daemon.ReinstateInstance(ctx, &musterv1.ReinstateInstanceRequest{Ref: id})
	case "purge":
		_, err = daemon.PurgeInstance(ctx, &musterv1.PurgeInstanceRequest{Ref: id})
	default:
		mask := &fieldmaskpb.FieldMask{Paths: []string{what}}
		_, err = daemon.UpdateInstance(ctx, &musterv1.UpdateInstanceRequest{Ref: id, Instance: in, UpdateMask: mask})
	}
	if !slices.Contains([]codes.Code{codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition}, status.Code(err)) {
		must(w, err)
	}
}

// The shim asks again only about the Nodes that share a key with a changed record. This fails
// if the daemon learns to match by something for which internal/nodeplan has no key.
func TestNoChangeOfAVerdictEscapesTheMatchKeys(t *testing.T) {
	t.Parallel()
	w, ctx, random := withDaemon(t), t.Context(), rand.New(rand.NewPCG(1, 2))
	daemon, err := client.New(client.Config{Servers: []string{w.daemon.GRPCAddr}, CAFile: w.daemon.CAFile(), TokenFile: w.daemon.TokenFile()})
	must(t, err)
	defer daemon.Close()
	settings := nodeplan.DefaultSettings()
	settings.Cluster = "prod"
	planner, err := nodeplan.NewPlanner(settings)
	must(t, err)
	stream, err := daemon.WatchInstances(ctx, &musterv1.WatchInstancesRequest{Cluster: "prod"})
	must(t, err)
	_, err = stream.Recv() // the marker
	must(t, err)

	// changedKeys reads the watch up to a change that it makes for the purpose.
	tracker := nodeplan.KeyTracker{}
	changedKeys := func(step int) (all []string) {
		w.rest("PUT", "/v1/instances/marker", fmt.Sprintf(`{"rack": "r%d"}`, step))
		for {
			event, err := stream.Recv()
			must(t, err)
			keys, complete := tracker.Observe(event)
			if !complete {
				t.Fatalf("the tracker has lost %s", event.Instance.Id)
			}
			if event.Instance.Name == "marker" {
				return all
			}
			all = append(all, keys...)
		}
	}

	verdicts := map[*v1.Node]*musterv1.ResolveNodeResponse{}
	for _, name := range slices.Concat(someNames, someNames, someNames, []string{"x", "x", "x", "x"}) {
		ip := pick(random, "", pick(random, someIPs...))
		verdicts[nodeplan.JoiningNode(name, pick(random, someProviderIDs...), pick(random, someUUIDs...), ip)] = nil
	}
	changes := 0
	for step := range 400 {
		w.changeAtRandom(daemon, random)
		keys := changedKeys(step)
		changed := func(key string) bool { return slices.Contains(keys, key) }
		for node, before := range verdicts {
			question := planner.ResolveRequest(node)
			verdicts[node], err = daemon.ResolveNode(ctx, question)
			must(t, err)
			if verdicts[node].Outcome == musterv1.ResolveNodeResponse_RETIRED {
				verdicts[node].Warnings = nil // they only add words to an Event, which is checked every minute
			}
			if before == nil || proto.Equal(before, verdicts[node]) {
				continue
			}
			changes++
			if !slices.ContainsFunc(append(nodeplan.MatchKeys(question), nodeplan.ClaimKeys(node)...), changed) {
				t.Fatalf("a change with the keys %q turned the verdict on %v\nfrom %v\nto   %v", keys, question, before, verdicts[node])
			}
		}
	}
	if changes < 400 {
		t.Errorf("only %d verdicts changed, which shows too little", changes)
	}
}
