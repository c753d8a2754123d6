package changelog

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A part ends at either limit, so that it is quick to read for one of its items, and fits into a commit of etcd.
const (
	itemsPerPart = 128
	bytesPerPart = 64 << 10
)

// A Position is an item's place in the log. It never changes, and is never used again.
type Position uint64

func (p Position) part() uint64 { return uint64(p / itemsPerPart) }

// An Item is what a change did to one resource.
type Item struct {
	*musterv1.ChangeItem
	// Position is set in an item that has been read.
	Position Position
	// OfRecord is true for the write of a record. It is not stored.
	OfRecord bool
	// Edit and Time are for an item in a record's history.
	Edit musterv1.HistoryEntry_Action
	Time *timestamppb.Timestamp
}

// appendItem adds the length of the ChangeItem, the ChangeItem, Edit, and Time's seconds and nanoseconds. In place of an
// item that has left the log, a part has only the length 0.
func appendItem(to []byte, item Item) ([]byte, error) {
	to = binary.AppendUvarint(to, uint64(proto.Size(item.ChangeItem)))
	to, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(to, item.ChangeItem)
	to = binary.AppendUvarint(to, uint64(item.Edit))
	to = binary.AppendUvarint(to, uint64(item.Time.GetSeconds()))
	return binary.AppendUvarint(to, uint64(item.Time.GetNanos())), err
}

// A Part is some items of one write that have the same class. It is stored as its class, latest, Header and items.
type Part struct {
	Number uint64
	// Header has the change's id, actor and reason, and the write's time, address and credential. It has counts if there are
	// several items.
	Header *musterv1.Change

	class  class
	latest uint64 // that of the log's end, after this part
	items  []byte
	weight int64
}

// weightOf is how much of the disk a part takes. It includes an estimate for its keys, and the store's own overhead.
func weightOf(value []byte) int64 { return int64(len(value)) + 256 }

func (p *Part) op() (store.Op, error) {
	size := proto.Size(p.Header)
	value := append(make([]byte, 0, 16+size+len(p.items)), byte(p.class))
	value = protowire.AppendVarint(protowire.AppendVarint(value, p.latest), uint64(size))
	value, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(value, p.Header)
	return store.Op{Bucket: partsBucket, Key: numberKey(p.Number), Value: append(value, p.items...)}, err
}

func (p *Part) idKey() string { return idPrefix(p.Header.Id) + numberKey(p.Number) }

func decodePart(op store.Op) (*Part, error) {
	r := reader{rest: op.Value}
	p := &Part{Number: numberOf(op.Key), Header: new(musterv1.Change), weight: weightOf(op.Value)}
	p.class, p.latest = class(r.number()), r.number()
	err := proto.Unmarshal(r.bytes(), p.Header)
	p.items = bytes.Clone(r.rest)
	return p, cmp.Or(r.err, err)
}

// isAboutAccess reports whether the part's items are of credentials, sessions or restores.
func (p *Part) isAboutAccess() bool {
	return p.class == credentials || p.class == sessions || p.class == restores
}

// Mentions reports quickly whether an item may have a text. If it is false, none has.
func (p *Part) Mentions(text string) bool { return bytes.Contains(p.items, []byte(text)) }

// Items decodes the part's items.
func (p *Part) Items() ([]Item, error) { return p.itemsAt(func(Position) bool { return true }) }

func (p *Part) itemsAt(isWanted func(Position) bool) (items []Item, _ error) {
	r := reader{rest: p.items}
	for at := Position(p.Number * itemsPerPart); len(r.rest) > 0; at++ {
		encoded := r.bytes()
		if len(encoded) == 0 {
			continue
		}
		edit, seconds, nanos := r.number(), r.number(), r.number()
		if !isWanted(at) {
			continue
		}
		item := Item{
			ChangeItem: new(musterv1.ChangeItem), Position: at, Edit: musterv1.HistoryEntry_Action(edit),
			Time: &timestamppb.Timestamp{Seconds: int64(seconds), Nanos: int32(nanos)},
		}
		if err := proto.Unmarshal(encoded, item.ChangeItem); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, r.err
}

// Counts counts the part's items.
func (p *Part) Counts() (Counts, error) {
	counts := Counts(p.Header.Counts)
	if len(counts) > 0 {
		return counts, nil
	}
	items, err := p.Items()
	for _, item := range items {
		counts.AddItem(item.ChangeItem)
	}
	return counts, err
}

// Counts has one ChangeCount for the items that are alike, in order of kind, action and cluster.
type Counts []*musterv1.ChangeCount

// AddItem counts one more item.
func (c *Counts) AddItem(item *musterv1.ChangeItem) {
	count := c.of(item.Kind, item.Action, item.Cluster, item.FormerCluster, item.Name)
	count.Count++
	for _, change := range item.Changes {
		addField(count, change.Field)
	}
}

// Add counts the items of a later part.
func (c *Counts) Add(more *musterv1.ChangeCount) {
	count := c.of(more.Kind, more.Action, more.Cluster, more.FormerCluster, more.FirstName)
	count.Count += more.Count
	for _, field := range more.Fields {
		addField(count, field)
	}
}

func (c *Counts) of(kind, action, cluster, formerCluster, name string) *musterv1.ChangeCount {
	i, found := slices.BinarySearchFunc(*c, kind, func(n *musterv1.ChangeCount, kind string) int {
		return cmp.Or(strings.Compare(n.Kind, kind), strings.Compare(n.Action, action),
			strings.Compare(n.Cluster, cluster), strings.Compare(n.FormerCluster, formerCluster))
	})
	if !found {
		*c = slices.Insert(*c, i,
			&musterv1.ChangeCount{Kind: kind, Action: action, Cluster: cluster, FormerCluster: formerCluster, FirstName: name})
	}
	return (*c)[i]
}

func addField(count *musterv1.ChangeCount, field string) {
	if i, found := slices.BinarySearch(count.Fields, field); !found {
		count.Fields = slices.Insert(count.Fields, i, field)
	}
}
