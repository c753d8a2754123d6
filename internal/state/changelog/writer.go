package changelog

import (
	"cmp"
	"slices"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A Writer turns items into the ops that append them to the log. The zero Writer begins an empty log, as a migration does.
type Writer struct {
	end end
	ops []store.Op
	err error

	// The part that is being filled, if it has a length.
	part   Part
	length int
	counts Counts
}

// Add appends an item. The items of one write have the same header, which the Writer may change.
func (w *Writer) Add(header *musterv1.Change, item Item) Position {
	return w.add(header, classOf(item, header), item)
}

// AddHistory appends an item that only a record's history is to show.
func (w *Writer) AddHistory(header *musterv1.Change, item Item) Position {
	return w.add(header, history, item)
}

func (w *Writer) add(header *musterv1.Change, c class, item Item) Position {
	if w.part.Header != header || w.part.class != c || w.length == itemsPerPart || len(w.part.items) >= bytesPerPart {
		w.endPart()
		w.end.last++
		w.end.latest = max(w.end.latest, uint64(max(0, header.Time.GetSeconds())))
		buffer := slices.Grow(w.part.items[:0], 128)
		w.part = Part{Number: w.end.last, Header: header, class: c, latest: w.end.latest, items: buffer}
	}
	items, err := appendItem(w.part.items, item)
	w.part.items, w.err = items, cmp.Or(w.err, err)
	w.counts.AddItem(item.ChangeItem)
	w.length++
	return Position(w.part.Number*itemsPerPart) + Position(w.length-1)
}

func (w *Writer) endPart() {
	if w.length == 0 {
		return
	}
	p := &w.part
	p.Header.Counts = nil
	if w.length > 1 && p.class != history {
		p.Header.Counts = w.counts
	}
	op, err := p.op()
	w.ops, w.err = append(w.ops, op), cmp.Or(w.err, err)
	if p.class != history {
		w.ops = append(w.ops, store.Op{Bucket: idsBucket, Key: p.idKey(), Value: []byte(whole + p.Header.Actor)})
	}
	w.end.written += uint64(weightOf(op.Value))
	w.length, w.counts = 0, nil
}

// Finish returns the ops.
func (w *Writer) Finish() ([]store.Op, error) {
	if w.length == 0 {
		return w.ops, w.err
	}
	w.endPart()
	return append(w.ops, w.end.op()), w.err
}

// OpsFor returns the most ops that the log adds to a commit that has so many items of one class, and so many bytes.
func OpsFor(items, bytes int) int { return 2*(items/itemsPerPart+bytes/bytesPerPart+1) + 1 }
