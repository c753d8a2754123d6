package bolt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/bbolt"

	"github.com/muster-ccm/muster/store"
)

const metaBucket = "_meta"

// meta is the content of metaBucket.
type meta struct {
	format uint64
	head   store.Head
	digest uint64
}

func (m *meta) fields() map[string]*uint64 {
	return map[string]*uint64{
		"format": &m.format, "revision": &m.head.Revision, "nonce": &m.head.Nonce, "digest": &m.digest,
	}
}

func readMeta(tx *bbolt.Tx) (m meta, err error) {
	for key, field := range m.fields() {
		*field, err = readNumber(tx, key)
		if err != nil {
			return meta{}, err
		}
	}
	return m, nil
}

func (m *meta) write(tx *bbolt.Tx) error {
	for key, field := range m.fields() {
		if err := writeNumber(tx, key, *field); err != nil {
			return err
		}
	}
	return nil
}

func readNumber(tx *bbolt.Tx, key string) (uint64, error) {
	if bucket := tx.Bucket([]byte(metaBucket)); bucket != nil {
		if value := bucket.Get([]byte(key)); len(value) == 8 {
			return binary.BigEndian.Uint64(value), nil
		}
	}
	return 0, fmt.Errorf("it has no %s entry", key)
}

func writeNumber(tx *bbolt.Tx, key string, n uint64) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
	if err != nil {
		return err
	}
	return bucket.Put([]byte(key), binary.BigEndian.AppendUint64(nil, n))
}

func hashEntry(bucket, key, value []byte) uint64 {
	var h xxhash.Digest
	h.Reset()
	for _, part := range [][]byte{bucket, binary.AppendUvarint([]byte{0}, uint64(len(key))), key, value} {
		_, _ = h.Write(part) // never fails
	}
	return h.Sum64()
}

// create writes an empty store to a temporary file and then renames it to path. A crash therefore never leaves a
// partial file at path, and an empty file there always means damage.
func create(path string) error {
	tempPath := path + ".new"
	if err := os.Remove(tempPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := openDatabase(tempPath, bbolt.Options{})
	if err != nil {
		return err
	}
	empty := &meta{format: store.Format}
	err = db.Update(empty.write)
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Rename(tempPath, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
