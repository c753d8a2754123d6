package bolt

import (
	"errors"
	"fmt"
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
