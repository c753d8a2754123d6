package table

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// PlanPut creates or replaces a resource in a transaction, and returns it as it will be stored. One transaction may
// write to several tables. If given has an etag, the stored resource must still have it.
func (t *Table[R]) PlanPut(tx *changelog.Tx, given R) (R, error) {
	var none R
	s, caller := tx.Snapshot, tx.Caller
	name := given.GetName()
	old, _ := t.rows(s).Get(name)
	next := proto.CloneOf(given)
	err := cmp.Or(checkWord("name", name), t.confine(caller, old, next), t.checkEtag(name, old, given.GetEtag()))
	if err != nil {
		return none, err
	}
	if t.CheckPut != nil {
		if err := t.CheckPut(s, old, next); err != nil {
			return none, err
		}
	}

	setString(next, "etag", old.GetEtag())
	if proto.Equal(old, next) {
		return old, nil
	}
	setString(next, "etag", "")
	value := tx.Put(t.Bucket, name, next)
	setString(next, "etag", etagOf(value))
	tx.Log(t.changeItem(old, next))
	return next, nil
}

// Normalize returns a resource as PlanPut would store it, as far as it is valid. It refuses only what is beyond the caller.
func (t *Table[R]) Normalize(s *ledger.Snapshot, caller auth.Caller, given R) (R, error) {
	old, _ := t.rows(s).Get(given.GetName())
	next := proto.CloneOf(given)
	err := cmp.Or(checkWord("name", given.GetName()), t.confine(caller, old, next), t.checkEtag(given.GetName(), old, given.GetEtag()))
	setString(next, "etag", old.GetEtag())
	if err == nil && t.CheckPut != nil && !proto.Equal(old, next) {
		_ = t.CheckPut(s, old, next) // other writes of the same change may yet make it valid
	}
	return next, err
}

// PlanDelete deletes a resource in a transaction, and returns it. If there is an etag, the resource must still have it.
func (t *Table[R]) PlanDelete(tx *changelog.Tx, name, etag string) (R, error) {
	var none R
	old, err := t.Find(tx.Snapshot, tx.Caller, name)
	if err == nil {
		err = cmp.Or(tx.Caller.CheckOwns(name, clusterOf(old)), t.checkEtag(name, old, etag))
	}
	if err == nil && t.CheckDelete != nil {
		err = t.CheckDelete(tx.Snapshot, old)
	}
	if err != nil {
		return none, err
	}
	if t.States != "" {
		tx.Write(store.Op{Bucket: t.States, Key: name})
	}
	tx.Write(store.Op{Bucket: t.Bucket, Key: name}, store.Op{Bucket: Origins.Bucket, Key: OriginKey(t.Bucket, name)})
	tx.Log(t.changeItem(old, none))
	return old, nil
}

func checkWord(field, value string) error {
	if value == "" || len(content.IsLabelValue(value)) > 0 {
		return refusal.OfField(refusal.Invalid, field,
			"%s is not valid; use at most 63 letters, digits, '-', '_' and '.'", refusal.Quote(value))
	}
	return nil
}

// confine refuses a put that affects a resource outside the caller's cluster. If next has a cluster field, confine
// also normalises it, and fills it in if it is empty: a PUT that omits it must not share the resource with every cluster.
func (t *Table[R]) confine(caller auth.Caller, old, next R) error {
	var none R
	if _, hasCluster := any(next).(clustered); hasCluster {
		given := strings.ToLower(strings.TrimSpace(clusterOf(next)))
		if given != "" {
			if err := checkWord("cluster", given); err != nil {
				return err
			}
		}
		setString(next, "cluster", cmp.Or(given, clusterOf(old), caller.Clusters.Single()))
	}
	switch {
	case old == none:
		return caller.CheckDestination(clusterOf(next))
	case !caller.Sees(clusterOf(old)):
		return refusal.OfField(refusal.Taken, "name",
			"another cluster has a %s %s; choose another name", t.Noun, old.GetName())
	default:
		return cmp.Or(caller.CheckOwns(old.GetName(), clusterOf(old)), caller.CheckDestination(clusterOf(next)))
	}
}

func (t *Table[R]) checkEtag(name string, old R, etag string) error {
	switch {
	case etag == "" || etag == old.GetEtag():
		return nil
	case old.GetEtag() == "":
		return refusal.OfField(refusal.Stale, "etag", "there is no %s %s; to create it, leave out the etag", t.Noun, name)
	default:
		return refusal.OfField(refusal.Stale, "etag",
			"the %s %s has changed since it was read; get it again and repeat the change", t.Noun, name)
	}
}
