package apply

import (
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A resource is of any kind but Machine.
type resource interface {
	proto.Message
	GetName() string
	GetEtag() string
}

// A kind is a table, without the type of its resources.
type kind struct {
	name, noun string
	bucket     store.Bucket
	// field is the one of a Manifest that has such a resource.
	field protoreflect.FieldDescriptor

	// find returns a nil pointer of the resource's type if the caller sees no such resource.
	find      func(*ledger.Snapshot, auth.Caller, string) resource
	names     func(*ledger.Snapshot) iter.Seq[string]
	normalize func(*ledger.Snapshot, auth.Caller, resource) (resource, error)
	summary   func(resource) resource
	put       func(tx *changelog.Tx, whole resource, force bool) error
	remove    func(tx *changelog.Tx, old resource, force bool) error
}

// kinds is in the order of deleting: a subnet is needed only by machines that have profiles.
var kinds = []*kind{
	profiles,
	kindOf(pool.Table, nil),
	kindOf(subnet.Subnets{AreNeededBy: profile.NeedsSubnets}.CheckedTable(), nil),
	kindOf(address.Table, func(tx *changelog.Tx, whole *musterv1.AddressPool, _ bool) (*musterv1.AddressPool, error) {
		stored, _, err := address.PlanPut(tx, whole, false)
		return stored, err
	}),
}

// profiles are not pruned while they are in use, although a person may delete such a one by name.
var profiles = func() *kind {
	k := kindOf(&profile.Table, profile.PlanPut)
	remove := k.remove
	k.remove = func(tx *changelog.Tx, old resource, force bool) error {
		if err := checkUnused(tx.Snapshot, old.(*musterv1.BootProfile)); err != nil && !force {
			return err
		}
		return remove(tx, old, force)
	}
	return k
}()

// kindOf takes a put if the table's own is not all there is to a write.
func kindOf[R table.Resource](t *table.Table[R], put func(*changelog.Tx, R, bool) (R, error)) *kind {
	var none R
	message := none.ProtoReflect().Descriptor()
	k := &kind{name: string(message.Name()), noun: t.Noun, bucket: t.Bucket}
	for i, all := 0, new(musterv1.Manifest).ProtoReflect().Descriptor().Fields(); i < all.Len(); i++ {
		if all.Get(i).Message() == message {
			k.field = all.Get(i)
		}
	}
	k.find = func(s *ledger.Snapshot, caller auth.Caller, name string) resource {
		found, _ := t.Find(s, caller, name)
		return found
	}
	k.names = func(s *ledger.Snapshot) iter.Seq[string] {
		return func(yield func(string) bool) { t.All(s)(func(name string, _ R) bool { return yield(name) }) }
	}
	k.normalize = func(s *ledger.Snapshot, caller auth.Caller, r resource) (resource, error) {
		return t.Normalize(s, caller, r.(R))
	}
	k.summary = func(r resource) resource {
		if t.Summary == nil {
			return r
		}
		return t.Summary(r.(R))
	}
	k.put = func(tx *changelog.Tx, whole resource, force bool) (err error) {
		if put != nil {
			_, err = put(tx, whole.(R), force)
		} else {
			_, err = t.PlanPut(tx, whole.(R))
		}
		return err
	}
	k.remove = func(tx *changelog.Tx, old resource, _ bool) error {
		_, err := t.PlanDelete(tx, old.GetName(), old.GetEtag())
		return err
	}
	return k
}

func exists(r resource) bool { return r.ProtoReflect().IsValid() }

func clusterOf(r resource) string {
	if clustered, ok := r.(interface{ GetCluster() string }); ok {
		return clustered.GetCluster()
	}
	return ""
}
