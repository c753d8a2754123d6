package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// maxAge covers one loop of the autoscaler, which begins with Refresh and then asks several times about every Node.
const maxAge = 30 * time.Second

// A poolCache keeps the last snapshot of the cluster's pools. It is safe for concurrent use.
type poolCache struct {
	daemon  *client.Client
	cluster string

	// loading allows one load at a time, so that an older snapshot never replaces a newer one.
	loading sync.Mutex
	last    atomic.Pointer[snapshot] // nil if the last load has failed
	// onLoad is called with each new snapshot, in order. It is guarded by loading.
	onLoad func(*snapshot)
}

// A snapshot is the cluster's pools and their members. It never changes.
type snapshot struct {
	loadedAt time.Time
	pools    []*pool
	byID     map[string]*member
	byClaim  map[string]*member
	// mayScale says whether the shim's token may scale pools.
	mayScale bool
	// skipped says why some pools are left out, or is nil.
	skipped error
}

type pool struct {
	*musterv1.MachinePool
	// scaled and kept are the members of its two node groups. Together they make up its size.
	scaled, kept []*member
}

type member struct {
	*musterv1.PoolMember
	pool *pool
}

// claimKeys returns the keys by which a Node can claim the member's record.
func (m *member) claimKeys() []string {
	return nodeplan.RecordClaimKeys(&musterv1.Instance{Id: m.Id, ProviderId: m.ProviderId})
}

// memberOf returns the member whose record a Node claims, or nil.
func (snap *snapshot) memberOf(node *v1.Node) *member {
	for _, key := range nodeplan.ClaimKeys(node) {
		if m := snap.byClaim[key]; m != nil {
			return m
		}
	}
	return nil
}

// current returns a recent snapshot. It never falls back on an old one, in which a released machine may still have a pool.
func (c *poolCache) current(ctx context.Context) (*snapshot, error) {
	if last := c.last.Load(); last != nil && time.Since(last.loadedAt) < maxAge {
		return last, nil
	}
	return c.reload(ctx)
}

func (c *poolCache) reload(ctx context.Context) (*snapshot, error) {
	c.loading.Lock()
	defer c.loading.Unlock()
	next, err := c.fetch(ctx)
	c.last.Store(next)
	if err == nil && c.onLoad != nil {
		c.onLoad(next)
	}
	return next, err
}

func (c *poolCache) setOnLoad(onLoad func(*snapshot)) {
	c.loading.Lock()
	defer c.loading.Unlock()
	c.onLoad = onLoad
}

func (c *poolCache) fetch(ctx context.Context) (*snapshot, error) {
	snap := &snapshot{loadedAt: time.Now(), byID: map[string]*member{}, byClaim: map[string]*member{}}
	req := &musterv1.ListMachinePoolsRequest{Cluster: c.cluster}
	for page, err := range client.Pages(ctx, c.daemon.ListMachinePools, req) {
		if err != nil {
			return nil, err
		}
		snap.mayScale = page.MayScale
		for _, p := range page.MachinePools {
			members, err := c.fetchMembers(ctx, p.Name)
			switch status.Code(err) {
			case codes.OK:
				snap.add(&pool{MachinePool: p}, members)
			case codes.NotFound: // it has just been deleted
			case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Unauthenticated:
				return nil, err // every other pool would fail too
			default:
				snap.skipped = errors.Join(snap.skipped, fmt.Errorf("list the members of the pool %s: %w", p.Name, err))
			}
		}
	}
	return snap, nil
}

func (c *poolCache) fetchMembers(ctx context.Context, pool string) (members []*musterv1.PoolMember, _ error) {
	req := &musterv1.ListPoolMembersRequest{Ref: pool, PageSize: 2000}
	for page, err := range client.Pages(ctx, c.daemon.ListPoolMembers, req) {
		if err != nil {
			return nil, err
		}
		members = append(members, page.Members...)
	}
	return members, nil
}

func (snap *snapshot) add(p *pool, members []*musterv1.PoolMember) {
	snap.pools = append(snap.pools, p)
	for _, listed := range members {
		if listed.Etag == "" {
			continue // its record names the pool, but it is not a member
		}
		m := &member{listed, p}
		snap.byID[m.Id] = m
		for _, key := range m.claimKeys() {
			snap.byClaim[key] = m
		}
		if m.isKept() {
			p.kept = append(p.kept, m)
		} else if m.Counted {
			p.scaled = append(p.scaled, m)
		}
	}
}
