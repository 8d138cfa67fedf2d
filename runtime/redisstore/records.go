package redisstore

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// listedFields are the script's, without the result that comes last.
var listedFields = []string{"attempt", "state", "updated", "name", "fingerprint"}

// A recordRequest has the arguments of records.lua, and its answer.
type recordRequest struct {
	names               keyNames // lock is the record's name
	from                driver.Revision
	next                driver.Record
	keep                int64
	fingerprint, result opaque
	locks               []*op // all to acquire, or all to release

	current driver.Record
}

// An opaque argument goes to Redis as it is, but not into a hook's traces and logs.
type opaque struct{ data []byte }

func (o *opaque) MarshalBinary() ([]byte, error) { return o.data, nil }
func (o *opaque) String() string                 { return "?" }

func (s *Store) newRecordRequest(swap *driver.Swap) *recordRequest {
	name := s.keys.record(swap.Next.Key)
	return &recordRequest{
		names: keyNames{lock: name, slot: slotOf(name)}, from: swap.From, next: swap.Next, keep: milliseconds(swap.Keep),
		fingerprint: opaque{swap.Next.Fingerprint}, result: opaque{swap.Next.Result},
	}
}

func (r *recordRequest) endsAttempt() bool {
	return r.from.State == driver.Processing && r.from.Attempt == r.next.Attempt
}

// Record implements [driver.Records].
func (s *Store) Record(ctx context.Context, key string) (driver.Record, error) {
	return s.runRecord(ctx, readRecord, &driver.Swap{Next: driver.Record{Key: key}})
}

// SwapRecord implements [driver.Records].
func (s *Store) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	return s.runRecord(ctx, swapRecord, &driver.Swap{From: from, Next: next, Keep: keep})
}

func (s *Store) runRecord(ctx context.Context, v verb, swap *driver.Swap) (driver.Record, error) {
	r, record := s.runner(), s.newRecordRequest(swap)
	defer r.recycle()
	if o := r.runOne(ctx, time.Time{}, request{verb: v, names: &record.names, record: record}); o.failure != nil {
		return driver.Record{}, o.failure
	}
	return record.current, nil
}

// addRecord appends the keys and arguments of records.lua.
func (b *batch) addRecord(o *op) {
	r := o.record
	var step any = "swap"
	switch {
	case o.verb == readRecord:
		step = "read"
	case o.acquires():
		step = "acquire"
	case len(r.locks) > 0:
		step = "release"
	}
	if len(r.locks) > 0 {
		b.addLocks(r.locks, o.afterDoubt)
	}
	if b.info.guarded {
		b.keys = append(b.keys, &b.node.store.scopeOf(r.names.slot).expiries)
		b.node.sweep(r.names.slot)
	}
	b.keys = append(b.keys, &r.names.lock)
	b.args = append(b.args, letterIf(b.info.guarded, "e"), step, &r.from.Attempt, (*string)(&r.from.State), &r.keep,
		&r.next.Attempt, (*string)(&r.next.State), &r.next.Name, &r.fingerprint, &r.result)
}

// takeRecord reads a reply of records.lua.
func (o *op) takeRecord(result any) error {
	r := o.record
	values, _ := result.([]any)
	if len(values) <= len(listedFields) {
		return fmt.Errorf("unexpected reply of type %T from a script", result)
	}
	r.current = parseRecord(r.next.Key, values[1:])
	if len(values[1:]) == len(listedFields) && r.current.State != driver.Absent {
		r.current.Result = r.next.Result
	}
	for _, lock := range r.locks {
		lock.start, lock.info, lock.reply = o.start, o.info, string(replyLost)
	}
	if values[0] != "" {
		if err := distributeLines(r.locks, values[0]); err != nil {
			return err
		}
	}
	o.reply = string(replyOK)
	if slices.ContainsFunc(r.locks, func(lock *op) bool { return lock.reply[0] == replyAgain }) {
		o.reply = string(replyAgain)
	}
	return nil
}

// AllRecords implements [driver.Records]. It leaves out the results.
func (s *Store) AllRecords(ctx context.Context) iter.Seq2[driver.Record, error] {
	return scan(ctx, s, s.keys.record(""), func(names []string) (records []driver.Record, err error) {
		now, err := s.client.Time(ctx).Result()
		if err != nil {
			return nil, err
		}
		pipe, answers := s.client.Pipeline(), make([]*redis.SliceCmd, len(names))
		for i, name := range names {
			answers[i] = pipe.HMGet(ctx, name, append([]string{"expires"}, listedFields...)...)
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, err
		}
		for i, name := range names {
			values := answers[i].Val()
			expires, unset := strconv.ParseInt(fmt.Sprint(values[0]), 10, 64)
			record := parseRecord(strings.TrimPrefix(name, s.keys.record("")), values[1:])
			if record.State != driver.Absent && (unset != nil || expires > now.UnixMilli()) {
				records = append(records, record)
			}
		}
		return records, nil
	})
}

func parseRecord(key string, values []any) driver.Record {
	var fields [6]string
	for i := range min(len(values), len(fields)) {
		fields[i], _ = values[i].(string)
	}
	record := driver.Record{Key: key, Revision: driver.Revision{Attempt: fields[0], State: driver.State(fields[1])}}
	if record.State != driver.Absent {
		updated, _ := strconv.ParseInt(fields[2], 10, 64) // only shown to operators
		record.Updated, record.Name = time.UnixMilli(updated), fields[3]
		record.Fingerprint, record.Result = []byte(fields[4]), []byte(fields[5])
	}
	return record
}
