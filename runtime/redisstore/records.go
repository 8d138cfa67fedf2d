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

// maxRecords share a script call. Each may have a result of a megabyte.
const maxRecords = 32

// listedFields are the script's, without the result that comes last.
var listedFields = []string{"attempt", "state", "updated", "name", "fingerprint"}

// A recordRequest has the arguments of records.lua, and its answer.
type recordRequest struct {
	names               keyNames // lock is the record's name
	from                driver.Revision
	next                driver.Record
	keep                int64
	fingerprint, result redacted
	locks               []*op // all to acquire, or all to release

	current driver.Record
}

// A redacted argument goes to Redis as it is, but not into a hook's traces and logs.
type redacted struct{ data []byte }

func (o *redacted) MarshalBinary() ([]byte, error) { return o.data, nil }
func (o *redacted) String() string                 { return "?" }

// newRecordRequest returns a request that is valid until r is recycled.
func (r *runner) newRecordRequest(swap *driver.Swap) *recordRequest {
	if r.record == nil {
		r.record = new(recordRequest)
	}
	name := r.store.keys.record(swap.Next.Key)
	*r.record = recordRequest{
		names: keyNames{lock: name, slot: slotOf(name)}, from: swap.From, next: swap.Next, keep: milliseconds(swap.Keep),
		fingerprint: redacted{swap.Next.Fingerprint}, result: redacted{swap.Next.Result}, locks: r.record.locks[:0],
	}
	return r.record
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
	r := s.runner()
	defer r.recycle()
	record := r.newRecordRequest(swap)
	if o := r.runOne(ctx, driver.DeadlineOf(ctx), request{verb: v, names: &record.names, record: record}); o.failure != nil {
		return driver.Record{}, o.failure
	}
	return record.current, nil
}

// kind orders the ops of a batch. Records share a script call only with their own kind,
// because a server that is out of memory takes or refuses a script call as a whole, and
// must take outcomes while it refuses new attempts.
func (o *op) kind() int {
	kind, r := int(o.verb)<<8, o.record
	if r != nil && (r.endsAttempt() || r.next.State == driver.Absent) {
		kind |= 1 << 7
	}
	if r != nil && len(r.locks) > 0 {
		kind |= 1<<r.locks[0].verb | 1<<r.locks[len(r.locks)-1].verb
	}
	return kind
}

// canJoin reports whether the record of o can be in one script call with others.
func (o *op) canJoin(others []*op) bool {
	locks := o.record.locks
	count := len(locks)
	for _, other := range others {
		count += len(other.record.locks)
		if other.names.slot == o.names.slot && other.names.lock == o.names.lock {
			return false
		}
	}
	// Releases of both verbs would not stay in the order that locks.lua wants.
	return len(others) < maxRecords && count <= maxBatch && (len(locks) == 0 || locks[0].verb == locks[len(locks)-1].verb)
}

// addRecords appends the keys and arguments of records.lua, and returns the ops of locks.lua.
func (b *batch) addRecords(ops []*op) (locks []*op) {
	inDoubt, start := false, len(b.locks)
	for _, o := range ops {
		for _, lock := range o.record.locks {
			lock.runner, b.locks = o.runner, append(b.locks, lock)
		}
		inDoubt = inDoubt || o.afterDoubt
	}
	first, locks := ops[0], b.locks[start:]
	var step any = "swap"
	switch {
	case first.verb == readRecord:
		step = "read"
	case first.acquires():
		step = "acquire"
	case len(locks) > 0:
		step = "release"
	}
	if len(locks) > 0 {
		b.addLocks(locks, inDoubt)
	}
	if b.info.evicts {
		b.keys = append(b.keys, &b.node.store.scopeOf(first.names.slot).expiries)
		b.node.sweep(first.names.slot)
	}
	for _, o := range ops {
		r := o.record
		b.keys = append(b.keys, &r.names.lock)
		b.args = append(b.args, len(r.locks), &r.from.Attempt, (*string)(&r.from.State), &r.next.Attempt, (*string)(&r.next.State),
			&r.keep, &r.next.Name, &r.fingerprint, &r.result)
	}
	b.args = append(b.args, letterIf(b.info.evicts, "e"), step, len(ops))
	return locks
}

// distributeRecords reads a reply of records.lua.
func (c scriptCall) distributeRecords(result any) error {
	replies, _ := result.([]any)
	if len(replies) != len(c.ops)+1 {
		return fmt.Errorf("redisstore: unexpected reply of type %T from a script", result)
	}
	for _, lock := range c.locks {
		lock.start, lock.info, lock.reply = c.ops[0].start, c.ops[0].info, string(replyLost)
	}
	if ofLocks := replies[len(c.ops)]; ofLocks != "" {
		if err := distributeLines(c.locks, ofLocks); err != nil {
			return err
		}
	}
	for i, o := range c.ops {
		r := o.record
		if updated, swapped := replies[i].(string); swapped && r.next.State != driver.Absent {
			r.current = r.next
			r.current.Updated = parseTime(updated)
		} else {
			values, _ := replies[i].([]any)
			r.current = parseRecord(r.next.Key, values)
		}
		o.reply = string(replyOK)
		if slices.ContainsFunc(r.locks, func(lock *op) bool { return lock.reply[0] == replyAgain }) {
			o.reply = string(replyAgain)
		}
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
		record.Updated, record.Name = parseTime(fields[2]), fields[3]
		record.Fingerprint, record.Result = []byte(fields[4]), []byte(fields[5])
	}
	return record
}

func parseTime(ms string) time.Time {
	n, _ := strconv.ParseInt(ms, 10, 64) // only shown to operators
	return time.UnixMilli(n)
}
