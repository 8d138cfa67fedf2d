package etcdstore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A record's value is a line with its version and revision, a line with its
// details in JSON, and the result.
const headFormat = "lockgen/%d %s %q"

type details struct {
	Name        string `json:"name"`
	Fingerprint []byte `json:"fingerprint"`
	Updated     int64  `json:"updated"` // in Unix milliseconds, by the writer's clock
}

func head(r driver.Revision) string {
	return fmt.Sprintf(headFormat, formatVersion, r.State, r.Attempt)
}

func encodeRecord(r driver.Record) string {
	text, _ := json.Marshal(details{r.Name, r.Fingerprint, r.Updated.UnixMilli()}) // these types cannot fail
	return head(r.Revision) + "\n" + string(text) + "\n" + string(r.Result)
}

// decodeRecord reads the outcome of a request for the record at key.
func decodeRecord(key string, kvs []*mvccpb.KeyValue) (driver.Record, error) {
	r := driver.Record{Key: key}
	if len(kvs) == 0 {
		return r, nil
	}
	var d details
	var version int
	lines := bytes.SplitN(kvs[0].Value, []byte("\n"), 3)
	_, err := fmt.Sscanf(string(lines[0]), headFormat, &version, &r.State, &r.Attempt)
	if err != nil || version != formatVersion || len(lines) < 3 || json.Unmarshal(lines[1], &d) != nil {
		return driver.Record{}, driver.Refuse("etcdstore: %q is not a record of format %d: upgrade lockgen, or give the store a prefix of its own", kvs[0].Key, formatVersion)
	}
	r.Name, r.Fingerprint, r.Updated, r.Result = d.Name, d.Fingerprint, time.UnixMilli(d.Updated), lines[2]
	return r, nil
}

// recordIsAt returns the conditions that the record at path has revision r. etcd compares
// only whole values, but all values with the same first line lie in one range.
func recordIsAt(path string, r driver.Revision) []clientv3.Cmp {
	if r == (driver.Revision{}) {
		return []clientv3.Cmp{absent(path)}
	}
	line := head(r) + "\n"
	return []clientv3.Cmp{
		clientv3.Compare(clientv3.Value(path), ">", line),
		clientv3.Compare(clientv3.Value(path), "<", clientv3.GetPrefixRangeEnd(line)),
	}
}

// Record implements [driver.Records].
func (s *Store) Record(ctx context.Context, key string) (driver.Record, error) {
	kvs, err := s.get(ctx, time.Time{}, s.prefix+recordsDir+key)
	if err != nil {
		return driver.Record{}, err
	}
	return decodeRecord(key, kvs)
}

// SwapRecord implements [driver.Records].
func (s *Store) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	swap := driver.Swap{From: from, Next: next, Keep: keep}
	_, err := s.doWithSwap(ctx, new(request), nil, &swap, nil)
	return swap.Current, err
}

// doWithSwap runs ops, and returns their replies. With a swap it runs them only if
// it can make the swap and the conditions hold, and otherwise returns no replies.
func (s *Store) doWithSwap(ctx context.Context, r *request, ops []clientv3.Op, swap *driver.Swap, conditions []clientv3.Cmp) ([]clientv3.OpResponse, error) {
	if swap == nil {
		return s.doAll(ctx, r, ops)
	}

	path, next := s.prefix+recordsDir+swap.Next.Key, driver.Record{Key: swap.Next.Key}
	write := clientv3.OpDelete(path)
	if swap.Next.Revision != (driver.Revision{}) {
		lease, err := s.recordLease(ctx, r.deadline, swap.Keep)
		if err != nil {
			return nil, err
		}
		next = swap.Next
		next.Updated = time.Now()
		write = clientv3.OpPut(path, encodeRecord(next), clientv3.WithLease(lease))
	}
	// A second copy could make the swap after the first has answered that it was not made.
	r.noResend, swap.Sent = true, true
	conditions = append(conditions, recordIsAt(path, swap.From)...)
	reply, err := s.do(ctx, r, clientv3.OpTxn(conditions, append(ops, write), []clientv3.Op{clientv3.OpGet(path)}))
	if err != nil {
		return nil, err
	}
	if reply.Txn().Succeeded {
		swap.Current, swap.Answered = next, true
		return nestedReplies(reply.Txn(), len(ops)), nil
	}
	swap.Current, err = decodeRecord(next.Key, lastRead(reply.Txn()))
	swap.Answered = err == nil
	return nil, err
}

// recordLease may be 1% too long, so that records which are kept for days need few leases.
func (s *Store) recordLease(ctx context.Context, deadline time.Time, keep time.Duration) (clientv3.LeaseID, error) {
	if keep == 0 {
		return clientv3.NoLease, nil
	}
	lease, _, err := s.lease(ctx, deadline, kindFor(keep, max(leaseMargin, keep/100)), keep)
	return lease, err
}

// AllRecords implements [driver.Records].
func (s *Store) AllRecords(ctx context.Context) iter.Seq2[driver.Record, error] {
	return func(yield func(driver.Record, error) bool) {
		dir := s.prefix + recordsDir
		for kv, err := range s.scan(ctx, dir, clientv3.GetPrefixRangeEnd(dir)) {
			var record driver.Record
			if err == nil {
				record, err = decodeRecord(string(kv.Key[len(dir):]), []*mvccpb.KeyValue{kv})
			}
			record.Result = nil
			if !yield(record, err) || err != nil {
				return
			}
		}
	}
}
