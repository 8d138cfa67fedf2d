package etcdstore

import (
	"context"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
)

// pageSize is small because each record of a page may have a large result.
const pageSize = 100

// Lock implements [driver.Inspector].
func (s *Store) Lock(ctx context.Context, key string) (driver.Lock, error) {
	kvs, err := s.get(ctx, time.Time{}, s.dir(key), clientv3.WithPrefix())
	if err != nil {
		return driver.Lock{}, err
	}
	return s.describe(ctx, key, kvs, map[int64]time.Duration{})
}

// AllLocks implements [driver.Inspector].
func (s *Store) AllLocks(ctx context.Context) iter.Seq2[driver.Lock, error] {
	return func(yield func(driver.Lock, error) bool) {
		var key string
		var entries []*mvccpb.KeyValue // of key, so far
		leasesLeft := map[int64]time.Duration{}
		yieldKey := func() (more bool) {
			lock, err := s.describe(ctx, unescaper.Replace(key), entries, leasesLeft)
			if err == nil && len(lock.Holders) == 0 {
				return true
			}
			return yield(lock, err) && err == nil
		}
		reserved := s.prefix + reservedDir
		for _, bounds := range [][2]string{
			{s.prefix + "\x00", reserved},
			{clientv3.GetPrefixRangeEnd(reserved), clientv3.GetPrefixRangeEnd(s.prefix)},
		} {
			for kv, err := range s.scan(ctx, bounds[0], bounds[1]) {
				if err != nil {
					yield(driver.Lock{}, err)
					return
				}
				next, _, isEntry := strings.Cut(string(kv.Key[len(s.prefix):]), "/")
				if next != key {
					if !yieldKey() {
						return
					}
					key, entries = next, nil
				}
				if isEntry {
					entries = append(entries, kv)
				}
			}
		}
		yieldKey()
	}
}

// describe turns a key's entries into a Lock. leasesLeft caches the time that is left of each lease.
func (s *Store) describe(ctx context.Context, key string, kvs []*mvccpb.KeyValue, leasesLeft map[int64]time.Duration) (driver.Lock, error) {
	q := slices.DeleteFunc(queueOf(kvs), entry.isForeign)
	lock := driver.Lock{Key: key, Waiters: len(q) - q.holders()}
	for _, e := range q[:q.holders()] {
		if leasesLeft[e.Lease] == 0 {
			reply, err := call(ctx, s, new(request), func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
				return s.client.TimeToLive(ctx, clientv3.LeaseID(e.Lease))
			})
			if err != nil {
				return driver.Lock{}, err
			}
			leasesLeft[e.Lease] = time.Duration(max(reply.TTL, 1)) * time.Second // etcd rounds down
		}
		holder := driver.Holder{
			Process: driver.Process{Host: e.Host, PID: e.PID},
			Owner:   e.owner(), Name: e.Name, Mode: e.mode(), LeaseLeft: leasesLeft[e.Lease],
		}
		if e.Since != 0 {
			holder.Age = max(time.Since(time.UnixMilli(e.Since)), 0)
		}
		lock.Holders = append(lock.Holders, holder)
	}
	return lock, nil
}

// owner names a holder for Evict. It includes the revision, since later claims use the entry's name again.
func (e entry) owner() string {
	return fmt.Sprintf("%s@%d", path.Base(string(e.Key)), e.CreateRevision)
}

// Evict implements [driver.Inspector].
func (s *Store) Evict(ctx context.Context, key, owner string) (bool, error) {
	kvs, err := s.get(ctx, time.Time{}, s.dir(key), clientv3.WithPrefix())
	q := slices.DeleteFunc(queueOf(kvs), entry.isForeign)
	i := slices.IndexFunc(q[:q.holders()], func(e entry) bool { return e.owner() == owner })
	if i < 0 {
		return false, err
	}
	target := string(q[i].Key)
	deletion := clientv3.OpTxn([]clientv3.Cmp{createdAt(target, q[i].CreateRevision)}, []clientv3.Op{clientv3.OpDelete(target)}, nil)
	reply, err := s.do(ctx, &request{noResend: true}, deletion)
	return err == nil && reply.Txn().Succeeded, err
}

// scan lists the keys from start up to end in order, a page at a time.
func (s *Store) scan(ctx context.Context, start, end string) iter.Seq2[*mvccpb.KeyValue, error] {
	return func(yield func(*mvccpb.KeyValue, error) bool) {
		for {
			page, err := s.get(ctx, time.Time{}, start, clientv3.WithRange(end), clientv3.WithLimit(pageSize))
			if err != nil {
				yield(nil, err)
			}
			for _, kv := range page {
				if !yield(kv, nil) {
					return
				}
			}
			if len(page) < pageSize {
				return
			}
			start = string(page[pageSize-1].Key) + "\x00"
		}
	}
}
