package etcd

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/store"
)

// partBytes is a third of what etcd allows in one request by default.
const partBytes = 512 << 10

// ErrNoBackup means that the store keeps no backup.
var ErrNoBackup = errors.New("etcd has no backup from before a migration under that prefix")

// KeepBackup implements store.BackupKeeper.
//
// Each part is written only while the head is at base. So a daemon that is late cannot replace the backup of one that has
// migrated the store. The parts are named after the content, so a start that is repeated takes no more room.
func (s *Store) KeepBackup(ctx context.Context, base store.Head, file []byte) error {
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	_, _ = compressor.Write(file) // a buffer does not fail
	_ = compressor.Close()
	if err := s.checkRoom(ctx, int64(compressed.Len())); err != nil {
		return err
	}

	sum := sha256.Sum256(compressed.Bytes())
	prefix := fmt.Sprintf("%s%x/", s.kept, sum[:8])
	ops := []clientv3.Op{ // these delete every other backup
		clientv3.OpDelete(s.kept, clientv3.WithRange(prefix)),
		clientv3.OpDelete(clientv3.GetPrefixRangeEnd(prefix), clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.kept))),
	}
	for i := 0; compressed.Len() > 0; i++ {
		key := fmt.Sprintf("%s%06d", prefix, i)
		isMissing := clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
		put := clientv3.OpPut(key, string(compressed.Next(partBytes)))
		ops = append(ops, clientv3.OpTxn([]clientv3.Cmp{isMissing}, []clientv3.Op{put}, nil))
	}
	for _, op := range ops {
		attempt, cancel := context.WithTimeout(ctx, commitTimeout)
		resp, err := s.client.Txn(attempt).If(s.headIs(base, s.format.Load())...).Then(op).Commit()
		cancel()
		if err != nil {
			return explainNoSpace(err)
		}
		if !resp.Succeeded {
			return store.ErrConflict
		}
	}
	return nil
}

// checkRoom leaves a tenth of the quota free, because an etcd that reaches it stops the writes of all its users.
// Before version 3.6, etcd does not tell its quota.
func (s *Store) checkRoom(ctx context.Context, needed int64) error {
	for _, endpoint := range s.client.Endpoints() {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		status, err := s.client.Status(attempt, endpoint)
		cancel()
		if err == nil && status.DbSizeQuota > 0 && status.DbSizeInUse+needed > status.DbSizeQuota/10*9 {
			return fmt.Errorf("%w: the backup needs %d KiB, and etcd uses %d of its %d KiB (compact etcd, or raise its --quota-backend-bytes)",
				store.ErrFull, needed>>10, status.DbSizeInUse>>10, status.DbSizeQuota>>10)
		}
	}
	return nil
}

// KeptBackup returns the file that KeepBackup has stored.
func (s *Store) KeptBackup(ctx context.Context) ([]byte, error) {
	var compressed bytes.Buffer
	for from, more := s.kept, true; more; {
		page, err := s.get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.kept)), clientv3.WithLimit(1))
		if err != nil {
			return nil, err
		}
		for _, part := range page.Kvs {
			compressed.Write(part.Value)
			from = string(part.Key) + "\x00"
		}
		more = page.More
	}
	if compressed.Len() == 0 {
		return nil, ErrNoBackup
	}
	var file []byte
	reader, err := gzip.NewReader(&compressed)
	if err == nil {
		file, err = io.ReadAll(reader)
	}
	if err != nil {
		return nil, fmt.Errorf("the backup in etcd is not whole (%w); a daemon migrates the store only once it is", err)
	}
	return file, nil
}

// DeleteKeptBackup returns ErrNoBackup if there is none.
func (s *Store) DeleteKeptBackup(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	resp, err := s.client.Delete(ctx, s.kept, clientv3.WithPrefix())
	if err == nil && resp.Deleted == 0 {
		return ErrNoBackup
	}
	return err
}
