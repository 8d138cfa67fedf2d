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
	"github.com/lockgen/lockgen/runtime/lock"
)

// keepResolved is long because the retries of such a call have come late before.
const keepResolved = 30 * 24 * time.Hour

// ErrNotUnknown says that there was nothing for [Resolve] to decide.
var ErrNotUnknown = errors.New("only an unknown outcome can be resolved, or an error as not done")

// A Record is what an operator may see of an idempotent call.
type Record struct {
	Key     string
	Name    string // the label of the method
	State   driver.State
	Attempt string
	Updated time.Time
}

func describe(key string, r driver.Record) Record {
	return Record{Key: key, Name: r.Name, State: r.State, Attempt: r.Attempt, Updated: r.Updated}
}

// recordClients returns a client for each of m's stores of records: the usual one,
// and that of its transactions.
func recordClients(ctx context.Context, m *lock.Manager, name string) ([]recordClient, error) {
	c, err := newRecordClient(ctx, m, name, defaultWait)
	if err != nil {
		return nil, err
	}
	var all []recordClient
	for _, inTx := range [...]bool{false, true} {
		c.inTx = inTx
		err := c.open()
		c.inTx = false // an operator's requests commit by themselves
		if err == nil && (len(all) == 0 || all[0].store != c.store) {
			all = append(all, c)
		}
	}
	if len(all) == 0 {
		return nil, c.fail(ctx, lock.ErrRefused, errNoRecords)
	}
	return all, nil
}

// List returns m's records in no order, without the tickets, and under
// [lock.WithNamespace] only those of the context's namespace. One that is
// processing belongs to a running attempt, or to a crashed one that nobody has
// retried yet; [Lookup] tells which.
func List(ctx context.Context, m *lock.Manager) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		all, err := recordClients(ctx, m, "idempotency.List")
		if err != nil {
			yield(Record{}, err)
			return
		}
		for _, c := range all {
			for record, err := range c.store.AllRecords(ctx) {
				if err != nil {
					yield(Record{}, c.storeError(ctx, err))
					return
				}
				key, ours := strings.CutPrefix(record.Key, c.prefix)
				if ours && !strings.HasPrefix(key, reserved) && !yield(describe(key, record), nil) {
					return
				}
			}
		}
	}
}

// Lookup returns the record at key, whose State is [driver.Absent] if there is
// none. It turns that of a crashed attempt from processing to unknown, once the
// attempt's lock is free and it has shown no sign of life for a whole lease.
func Lookup(ctx context.Context, m *lock.Manager, key string) (Record, error) {
	_, record, err := find(ctx, m, "idempotency.Lookup", key)
	if errors.Is(err, lock.ErrBusy) {
		err = nil
	}
	return describe(key, record), err
}

// find looks for a record in all of m's stores. If the record is still processing, it
// also returns an error that says why.
func find(ctx context.Context, m *lock.Manager, name, key string) (c recordClient, record driver.Record, err error) {
	all, err := recordClients(ctx, m, name)
	for _, c = range all {
		if err := c.setKey(ctx, key); err != nil {
			return c, record, err
		}
		record, err = c.read(ctx, c.key)
		if err != nil || record.State != driver.Absent {
			break
		}
	}
	busy := lock.Call{Name: name, BusyMessage: "the attempt may still be running: its lock is held"}
	for err == nil && record.State == driver.Processing {
		err = c.checkSilence(ctx, record)
		if err == nil {
			// It waits a moment, since other calls may briefly hold the key of a crashed attempt.
			c.deadline = time.Now().Add(time.Second)
			record, err = c.awaitAttempt(ctx, record, busy)
		}
	}
	return c, record, err
}

// An Outcome is what an attempt turned out to have done.
type Outcome struct {
	done    bool
	results []any
	codec   codec.Codec
}

// NotDone says that the attempt had no effect. A retry runs. It also clears a stored error.
func NotDone() Outcome { return Outcome{} }

// Decides reports whether [Resolve] applies o to a record in this state.
func (o Outcome) Decides(state driver.State) bool {
	return state == driver.Unknown || state == driver.Errored && !o.done
}

// Done says that the attempt had its effect. A retry does not run, and gets
// results: those of the method, in order and without the error. If they are left
// out and the method has some, it gets [lock.ErrNoResult].
func Done(results ...any) Outcome { return Outcome{done: true, results: results} }

// With is for results that hold protobuf messages.
func (o Outcome) With(messages Messages) Outcome {
	o.codec.Messages = messages
	return o
}

// AsJSON is for a method with result=json.
func (o Outcome) AsJSON() Outcome {
	o.codec.JSON = true
	return o
}

func (o Outcome) encode() (driver.State, payload, error) {
	switch {
	case !o.done:
		return driver.Failed, payload{}, nil
	case len(o.results) == 0:
		return driver.Succeeded, payload{tag: tagDone}, nil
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
	data, err := o.codec.Encode(codec.Outcome{Results: pointers})
	return driver.Succeeded, payload{tag: tagOutcome, content: data}, err
}

// Resolve decides a record whose outcome is unknown, once somebody has found
// out what happened. attempt is the [Record]'s Attempt at the time when they
// began to look: what they found says nothing of a later one. The record then
// lasts as long as the method's keep, and at least 30 days.
//
// Resolve fails with [lock.ErrBusy] while the record is processing. Unless the
// attempt has reported its own end, [NotDone] also fails so until one lease after
// the record turned unknown and the attempt was last heard from. Resolve fails with
// [ErrNotUnknown] if the record is absent, decided or another attempt's.
func Resolve(ctx context.Context, m *lock.Manager, key, attempt string, outcome Outcome) error {
	c, record, err := find(ctx, m, "idempotency.Resolve", key)
	if err == nil && record.Attempt == attempt && outcome.Decides(record.State) {
		var resolved bool
		record, resolved, err = c.resolve(ctx, record, outcome)
		if resolved {
			return nil
		}
	}
	switch {
	case err != nil:
		return err
	case record.State == driver.Absent:
		return fmt.Errorf("there is no record %q: %w", key, ErrNotUnknown)
	case outcome.Decides(record.State), record.State == driver.Processing:
		return fmt.Errorf("another attempt has run: record %q is that of %s, not %q: %w", key, record.Attempt, attempt, ErrNotUnknown)
	}
	return fmt.Errorf("record %q is %s: %w", key, record.State, ErrNotUnknown)
}

// resolve replaces a record, and returns the record that is there afterwards.
func (c *recordClient) resolve(ctx context.Context, record driver.Record, outcome Outcome) (_ driver.Record, resolved bool, _ error) {
	state, stored, err := outcome.encode()
	// The attempt's id stays, so that one that was only paused can still report its success.
	next := record
	next.State, next.Result = state, nil
	if outcome.done && err == nil {
		stored.identity = parsePayload(record.Result).identity
		next.Result = stored.encode()
		err = checkSize(next)
	}
	if err != nil {
		return record, false, fmt.Errorf("the result for %q cannot be stored: %w", c.key, err)
	}
	attempt, ok := parsePending(record.Result)
	reportedItsEnd := record.State == driver.Errored || ok && attempt.attemptKey == ""
	if !outcome.done && !reportedItsEnd {
		if err := c.checkSilence(ctx, record); err != nil {
			return record, false, err
		}
	}
	detached, cancel := c.detach(ctx, driver.MaxReplyTimeout)
	defer cancel()
	record, err = c.swapDetached(detached, record.Revision, next, max(attempt.keep, keepResolved))
	return record, err == nil && record.Revision == next.Revision, c.storeError(ctx, err)
}
