package idempotency

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

// keepResolved is long because the retries of such a call have come late before.
const keepResolved = 30 * 24 * time.Hour

// ErrNotUnknown says that there was nothing for [Resolve] to decide.
var ErrNotUnknown = errors.New("only an unknown outcome can be resolved")

// A Record is what an operator may see of an idempotent call.
type Record struct {
	Key     string
	Name    string // the label of the method
	State   driver.State
	Attempt string
	Updated time.Time
}

func describe(r driver.Record) Record {
	return Record{Key: r.Key, Name: r.Name, State: r.State, Attempt: r.Attempt, Updated: r.Updated}
}

// ledgers returns a way to key in each of m's stores of records: the usual one,
// and that of its transactions.
func ledgers(ctx context.Context, m *lock.Manager, name, key string) ([]ledger, error) {
	var all []ledger
	for _, inTx := range [...]bool{false, true} {
		l := ledger{m: m, name: name, key: key, inTx: inTx}
		if l.open() == nil && (len(all) == 0 || all[0].records != l.records) {
			l.inTx = false
			all = append(all, l)
		}
	}
	if len(all) == 0 {
		return nil, core.Lock.Fail(ctx, m, lock.ErrRefused, name, key, errNoRecords)
	}
	return all, nil
}

// List returns m's records in no order, without the tickets. One that is
// processing belongs to a running attempt, or to a crashed one that nobody has
// retried yet; [Lookup] tells which.
func List(ctx context.Context, m *lock.Manager) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		all, err := ledgers(ctx, m, "idempotency.List", "")
		if err != nil {
			yield(Record{}, err)
			return
		}
		for _, l := range all {
			for record, err := range l.records.AllRecords(ctx) {
				if err != nil {
					yield(Record{}, l.storeError(ctx, err))
					return
				}
				if !strings.HasPrefix(record.Key, reserved) && !yield(describe(record), nil) {
					return
				}
			}
		}
	}
}

// Lookup returns the record at key, whose State is [driver.Absent] if there is
// none. It turns that of a crashed attempt from processing to unknown, for which
// m must use the same locks as the service.
func Lookup(ctx context.Context, m *lock.Manager, key string) (Record, error) {
	_, record, err := find(ctx, m, "idempotency.Lookup", key)
	if errors.Is(err, lock.ErrBusy) {
		err = nil
	}
	record.Key = key
	return describe(record), err
}

// find returns a record that is processing only together with an error.
func find(ctx context.Context, m *lock.Manager, name, key string) (l ledger, record driver.Record, err error) {
	if err := checkKey(key); err != nil {
		return l, record, core.Lock.Fail(ctx, m, lock.ErrBadKey, name, "", err)
	}
	all, err := ledgers(ctx, m, name, key)
	for _, l = range all {
		if record, err = l.read(ctx); err != nil || record.State != driver.Absent {
			break
		}
	}
	// A moment's wait, since other calls share the guard of a crashed attempt.
	l.deadline = time.Now().Add(time.Second)
	busy := lock.Call{Name: name, BusyMessage: "the attempt may still be running: its lock is held"}
	for err == nil && record.State == driver.Processing {
		record, err = l.outwait(ctx, record, busy)
	}
	return l, record, err
}

// An Outcome is what an attempt turned out to have done.
type Outcome struct {
	done     bool
	results  []any
	messages Messages
}

// NotDone says that the attempt had no effect. A retry runs.
func NotDone() Outcome { return Outcome{} }

// Done says that the attempt had its effect. A retry does not run, and gets
// results: those of the method, in order and without the error. If they are left
// out and the method has some, it gets [lock.ErrNoResult].
func Done(results ...any) Outcome { return Outcome{done: true, results: results} }

// With is for results that hold protobuf messages.
func (o Outcome) With(messages Messages) Outcome {
	o.messages = messages
	return o
}

func (o Outcome) encode() (driver.State, []byte, error) {
	switch {
	case !o.done:
		return driver.Failed, nil, nil
	case len(o.results) == 0:
		return driver.Succeeded, []byte{tagResolved}, nil
	}
	pointers := make([]any, len(o.results))
	for i, result := range o.results {
		pointers[i] = new(any)
		if result != nil {
			pointer := reflect.New(reflect.TypeOf(result))
			pointer.Elem().Set(reflect.ValueOf(result))
			pointers[i] = pointer.Interface()
		}
	}
	result, err := encode(codec.Codec{Messages: o.messages}, pointers, codec.Snapshot{})
	return driver.Succeeded, result, err
}

// Resolve settles a record whose outcome is unknown, once somebody has found
// out what happened. attempt is the [Record]'s Attempt at the time when they
// began to look: what they found says nothing of a later one. The record then
// lasts as long as the method's keep, and at least 30 days.
//
// Resolve fails with [lock.ErrBusy] while an attempt holds its lock, and with
// [ErrNotUnknown] if the record is absent, settled or another attempt's.
func Resolve(ctx context.Context, m *lock.Manager, key, attempt string, outcome Outcome) error {
	state, result, err := outcome.encode()
	if err != nil {
		return fmt.Errorf("the result for %q cannot be stored: %w", key, err)
	}
	l, record, err := find(ctx, m, "idempotency.Resolve", key)
	if err != nil {
		return err
	}
	if record.Revision == (driver.Revision{Attempt: attempt, State: driver.Unknown}) {
		unsettled, _ := parsePending(record.Result)
		keep := max(unsettled.keep, keepResolved)
		// The attempt's id stays, so that one that was only paused can still
		// report its success.
		next := record
		next.State, next.Result = state, result
		limited, cancel := l.detach(ctx, driver.MaxReplyTimeout)
		defer cancel()
		if record, err = retrySwap(limited, l.records, record.Revision, next, keep); err != nil || record.Revision == next.Revision {
			return l.storeError(ctx, err)
		}
	}
	switch record.State {
	case driver.Absent:
		return fmt.Errorf("there is no record %q: %w", key, ErrNotUnknown)
	case driver.Unknown, driver.Processing:
		return fmt.Errorf("another attempt has run: record %q is that of %s, not %q: %w", key, record.Attempt, attempt, ErrNotUnknown)
	}
	return fmt.Errorf("record %q is %s: %w", key, record.State, ErrNotUnknown)
}
