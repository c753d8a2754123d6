package bolt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"

	"github.com/muster-ccm/muster/store"
)

// verify checks the whole file for damage. It writes nothing.
func verify(path string) (err error) {
	damaged := func(cause any) error { return fmt.Errorf("%s is %w: %v", path, ErrDamaged, cause) }

	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := checkPages(file); err != nil {
		return damaged(err)
	}

	db, err := openDatabase(path, bbolt.Options{ReadOnly: true})
	if errors.Is(err, ErrLocked) {
		return err
	} else if err != nil {
		return damaged(err)
	}
	defer db.Close()

	// bbolt does not validate the pages that it reads, so damage shows up as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	return db.View(func(tx *bbolt.Tx) error {
		format, err := readNumber(tx, "format")
		if err != nil {
			return damaged(fmt.Errorf("%w, so it may be another program's file", err))
		}
		if err := store.CheckFormat(format); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if err := checkContent(tx); err != nil {
			return damaged(err)
		}
		return nil
	})
}

func checkContent(tx *bbolt.Tx) error {
	m, err := readMeta(tx)
	if err != nil {
		return err
	}
	var digest uint64
	err = tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		if string(name) == metaBucket {
			return nil
		}
		return bucket.ForEach(func(key, value []byte) error {
			digest += hashEntry(name, key, value)
			return nil
		})
	})
	if err != nil {
		return err
	}
	if digest != m.digest {
		return errors.New("its content does not match its checksum")
	}
	// Drain the channel. Otherwise bbolt's checking goroutine would still run after the transaction ends.
	for problem := range tx.Check() {
		if err == nil {
			err = problem
		}
	}
	return err
}

// The parts of bbolt's file format (version 2) that checkPages reads. Numbers
// are in the machine's byte order.
const (
	pageHeaderSize = 16 // id u64, flags u16, count u16, overflow u32
	elementSize    = 16
	// magic u32, version u32, pageSize u32, flags u32, root 2×u64, freelist, pages, txid, checksum u64
	metaSize = 64

	branchPage   = 0x01 // elements: pos u32, keySize u32, child u64
	leafPage     = 0x02 // elements: flags u32, pos u32, keySize u32, valueSize u32
	freelistPage = 0x10
	bucketEntry  = 0x01
	noFreelist   = ^uint64(0)
)

func u16(b []byte) uint64 { return uint64(binary.NativeEndian.Uint16(b)) }
func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

// checkPages finds damage that bbolt does not report safely:
//   - On a cycle of pages, bbolt loops for ever.
//   - On a length that points outside the file, it crashes in its own goroutine, where muster cannot recover.
//   - On a bad header, it silently drops the last commit.
func checkPages(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	newest, err := readHeader(file, 0)
	if err != nil {
		return err
	}
	pageSize := u32(newest[8:])
	other, err := readHeader(file, pageSize)
	if err != nil {
		return err
	}
	if u64(other[48:]) > u64(newest[48:]) {
		newest = other
	}
	root, freelist, pages := u64(newest[16:]), u64(newest[32:]), u64(newest[40:])
	if size := uint64(info.Size()); size < pages*pageSize {
		return fmt.Errorf("it is cut short, at %d of %d bytes", size, pages*pageSize)
	}

	w := pageWalk{file: file, pageSize: pageSize, seen: make([]bool, pages)}
	if freelist != noFreelist {
		if err := w.freelist(freelist); err != nil {
			return err
		}
	}
	return w.tree(root)
}

func readHeader(file *os.File, offset uint64) ([]byte, error) {
	header := make([]byte, metaSize)
	if _, err := file.ReadAt(header, int64(offset+pageHeaderSize)); err != nil {
		return nil, fmt.Errorf("its header cannot be read (%w)", err)
	}
	sum := fnv.New64a()
	sum.Write(header[:metaSize-8])
	if sum.Sum64() != u64(header[metaSize-8:]) {
		return nil, errors.New("it does not have a valid bbolt header")
	}
	return header, nil
}

// A pageWalk checks the pages that can be reached from the file's header.
type pageWalk struct {
	file     *os.File
	pageSize uint64
	seen     []bool
}

func badPage(id uint64) error { return fmt.Errorf("page %d is corrupt", id) }

// read returns a page with its overflow pages. It fails if the page was read before, which is how cycles are found.
func (w *pageWalk) read(id uint64) ([]byte, error) {
	pages := uint64(len(w.seen))
	if id >= pages || w.seen[id] {
		return nil, badPage(id)
	}
	w.seen[id] = true
	header := make([]byte, pageHeaderSize)
	if _, err := w.file.ReadAt(header, int64(id*w.pageSize)); err != nil {
		return nil, err
	}
	length := 1 + u32(header[12:])
	if u64(header) != id || id+length > pages {
		return nil, badPage(id)
	}
	page := make([]byte, length*w.pageSize)
	_, err := w.file.ReadAt(page, int64(id*w.pageSize))
	return page, err
}

func (w *pageWalk) freelist(id uint64) error {
	page, err := w.read(id)
	if err != nil {
		return err
	}
	count, ids := u16(page[10:]), page[pageHeaderSize:]
	if count == 0xffff { // the count does not fit in the header, so it is stored before the IDs
		count, ids = u64(ids), ids[8:]
	}
	if u16(page[8:]) != freelistPage || count > uint64(len(ids)/8) {
		return badPage(id)
	}
	for i := range count {
		if free := u64(ids[8*i:]); free < 2 || free >= uint64(len(w.seen)) {
			return badPage(id)
		}
	}
	return nil
}

func (w *pageWalk) tree(id uint64) error {
	page, err := w.read(id)
	if err != nil {
		return err
	}
	return w.node(id, page)
}

// node checks a branch or leaf. The argument page is either the page with that id, or an inline bucket inside it.
func (w *pageWalk) node(id uint64, page []byte) error {
	if len(page) < pageHeaderSize {
		return badPage(id)
	}
	kind, count := u16(page[8:]), u16(page[10:])
	validKind := kind == leafPage || kind == branchPage && count > 0
	if !validKind || pageHeaderSize+count*elementSize > uint64(len(page)) {
		return badPage(id)
	}
	for i := range count {
		element := page[pageHeaderSize+i*elementSize:]
		var err error
		if kind == leafPage {
			err = w.leafElement(id, element)
		} else if u32(element)+u32(element[4:]) > uint64(len(element)) {
			err = badPage(id)
		} else {
			err = w.tree(u64(element[8:]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *pageWalk) leafElement(id uint64, element []byte) error {
	start := u32(element[4:]) + u32(element[8:])
	end := start + u32(element[12:])
	if end > uint64(len(element)) {
		return badPage(id)
	}
	if u32(element)&bucketEntry == 0 {
		return nil
	}
	bucket := element[start:end] // root u64, sequence u64, and the page itself if root is 0
	switch {
	case len(bucket) < 16:
		return badPage(id)
	case u64(bucket) == 0:
		return w.node(id, bucket[16:])
	default:
		return w.tree(u64(bucket))
	}
}
