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

// A catalog keeps the last listing of the cluster's pools. It is safe for concurrent use.
type catalog struct {
	daemon  *client.Client
	cluster string

	// loading makes the loads take turns, so that an older listing never replaces a newer one.
	loading sync.Mutex
	last    atomic.Pointer[listing] // nil if the last load has failed
	// onLoad is called with each new listing, in order. It is guarded by loading.
	onLoad func(*listing)
}

// A listing is the cluster's pools and their members. It never changes.
type listing struct {
	began   time.Time
	pools   []*pool
	byID    map[string]*member
	byClaim map[string]*member
	// mayScale is about the shim's token.
	mayScale bool
	// skipped says why some pools are left out, or is nil.
	skipped error
}

type pool struct {
	*musterv1.MachinePool
	// These have the members that are a part of its size, by their node group.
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
func (l *listing) memberOf(node *v1.Node) *member {
	for _, key := range nodeplan.ClaimKeys(node) {
		if m := l.byClaim[key]; m != nil {
			return m
		}
	}
	return nil
}

// current returns a recent listing. It never falls back on an old one, in which a released machine may still have a pool.
func (c *catalog) current(ctx context.Context) (*listing, error) {
	if last := c.last.Load(); last != nil && time.Since(last.began) < maxAge {
		return last, nil
	}
	return c.reload(ctx)
}

func (c *catalog) reload(ctx context.Context) (*listing, error) {
	c.loading.Lock()
	defer c.loading.Unlock()
	next, err := c.fetch(ctx)
	c.last.Store(next)
	if err == nil && c.onLoad != nil {
		c.onLoad(next)
	}
	return next, err
}

func (c *catalog) watch(onLoad func(*listing)) {
	c.loading.Lock()
	defer c.loading.Unlock()
	c.onLoad = onLoad
}

func (c *catalog) fetch(ctx context.Context) (*listing, error) {
	l := &listing{began: time.Now(), byID: map[string]*member{}, byClaim: map[string]*member{}}
	req := &musterv1.ListMachinePoolsRequest{Cluster: c.cluster}
	for page, err := range client.Pages(ctx, c.daemon.ListMachinePools, req) {
		if err != nil {
			return nil, err
		}
		l.mayScale = page.MayScale
		for _, p := range page.MachinePools {
			members, err := c.fetchMembers(ctx, p.Name)
			switch status.Code(err) {
			case codes.OK:
				l.add(&pool{MachinePool: p}, members)
			case codes.NotFound: // it has just been deleted
			case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Unauthenticated: // no pool would fare better
				return nil, err
			default:
				l.skipped = errors.Join(l.skipped, fmt.Errorf("list the members of the pool %s: %w", p.Name, err))
			}
		}
	}
	return l, nil
}

func (c *catalog) fetchMembers(ctx context.Context, pool string) (members []*musterv1.PoolMember, _ error) {
	req := &musterv1.ListPoolMembersRequest{Ref: pool, PageSize: 2000}
	for page, err := range client.Pages(ctx, c.daemon.ListPoolMembers, req) {
		if err != nil {
			return nil, err
		}
		members = append(members, page.Members...)
	}
	return members, nil
}

func (l *listing) add(p *pool, members []*musterv1.PoolMember) {
	l.pools = append(l.pools, p)
	for _, listed := range members {
		if listed.Etag == "" {
			continue // its record names the pool, but it is not a member
		}
		m := &member{listed, p}
		l.byID[m.Id] = m
		for _, key := range m.claimKeys() {
			l.byClaim[key] = m
		}
		if m.isKept() {
			p.kept = append(p.kept, m)
		} else if m.Counted {
			p.scaled = append(p.scaled, m)
		}
	}
}
