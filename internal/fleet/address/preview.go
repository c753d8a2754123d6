package address

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Preview returns what would become of a cluster's Services if its shim sent them now, and no pool were paused or waiting.
func (s Service) Preview(ctx context.Context, caller auth.Caller, req *musterv1.PreviewAddressesRequest) (*musterv1.PreviewAddressesResponse, error) {
	cluster, err := requireCluster(caller, req.Cluster)
	if err != nil {
		return nil, err
	}
	if len(req.Services) > maxServices {
		return nil, refusal.OfField(refusal.Invalid, "services", "%d are over the limit of %d", len(req.Services), maxServices)
	}
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	ed := newEditor(snapshot, s.Now())
	ed.isPreview = true
	uid := ed.likelyUID(cluster)

	var assigners []assigner
	for i, given := range req.Services {
		f, err := readFacts(record.Item("services", i), cluster, uid, given)
		if err != nil {
			return nil, err
		}
		assigners = append(assigners, assigner{ed, f})
		assigners[i].claim()
	}
	resp := new(musterv1.PreviewAddressesResponse)
	for _, p := range ed.pools.all {
		if poolStates.Get(snapshot, p.Name).GetPaused() && p.isOpenTo(cluster) {
			resp.PausedPools = append(resp.PausedPools, p.Name)
		}
	}
	for _, a := range assigners {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		answer := a.assign(false)
		answer.NeedsRead = false
		resp.Assignments = append(resp.Assignments, answer)
	}
	for i, answer := range resp.Assignments {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if answer.Outcome == musterv1.Assignment_ASSIGNED && len(answer.Addresses) == 0 && answer.Message == "" {
			answer.Message = assigners[i].whyNotKeptIfMadeAgain()
		}
	}
	return resp, nil
}

// whyNotKeptIfMadeAgain tries out deleting the Service and creating it. It is empty if the Service gets its addresses back.
func (a assigner) whyNotKeptIfMadeAgain() string {
	trial := a.fork()
	assigner{trial, &facts{user: a.svc.user, ServiceFacts: &musterv1.ServiceFacts{Gone: true}}}.assign(true)
	again := *a.svc
	again.ServiceFacts = proto.CloneOf(a.svc.ServiceFacts)
	again.current, again.Current, again.CurrentPool = nil, nil, ""
	switch ips, why := (assigner{trial, &again}).choose(); {
	case sameSet(ips, a.svc.current):
		return ""
	case len(ips) == 0 && why != nil:
		return "if it is deleted and made again, it gets no address, because " + why.message
	default:
		return "if it is deleted and made again, it gets other addresses; to keep these, ask for them with the annotation " + servicekeys.Addresses
	}
}

// likelyUID stands in for the cluster's UID, which a list of Services does not have.
func (ed *editor) likelyUID(cluster string) string {
	if uid, _ := nodes.Reporting(ed.snapshot, cluster, ed.now); uid != "" {
		return uid
	}
	for _, e := range ed.ofCluster(cluster) {
		for _, use := range e.Uses {
			if use.Cluster == cluster {
				return use.ClusterUid
			}
		}
	}
	return ""
}
