package idempotency

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

// reserved begins the keys of this package's own records and locks.
const reserved = core.ReservedPrefix

// An operation is one call of Do.
type operation struct {
	Call
	records  recordClient
	body     func(context.Context) error
	codec    codec.Codec
	request  codec.Request
	identity identity
}

func newOperation(ctx context.Context, m *lock.Manager, call Call, body func(context.Context) error) (*operation, error) {
	// The name may outlive the call, and its caller may reuse its memory.
	call.Lock.Name = strings.Clone(call.Lock.Name)
	o := &operation{Call: call, body: body, codec: codec.Codec{Messages: call.Messages, JSON: call.Format == JSON}}
	records, err := newRecordClient(ctx, m, call.Lock.Name, call.Lock.Wait)
	if err != nil {
		return nil, err
	}
	o.records = records
	o.records.inTx = call.Lock.Tx
	if o.Key == "" && (o.NeedsTicket || o.Optional) {
		return o, nil
	}
	if err := o.records.setKey(ctx, o.Key); err != nil {
		return nil, err
	}
	o.Key = o.records.key[len(o.records.prefix):] // the copy that setKey made
	if err := o.prepare(); err != nil {
		return nil, o.records.fail(ctx, lock.ErrRefused, err)
	}
	return o, nil
}

func (o *operation) prepare() error {
	if o.Keep <= 0 {
		return fmt.Errorf("keep is %v, and must be positive", o.Keep)
	}
	for _, result := range o.Results {
		if err := codec.Storable(reflect.TypeOf(result).Elem()); err != nil && o.Format == Exact {
			return fmt.Errorf("the result could not be replayed: %w; write result=json or result=none", err)
		}
	}
	if err := o.identify(); err != nil {
		return fmt.Errorf("%w; say what identifies the request with same=", err)
	}
	return o.records.open()
}

// run loops until the record gives this call its answer, or an attempt of this call has run.
func (o *operation) run(ctx context.Context) error {
	switch {
	case o.Key != "":
	case hasKey(o.Lock) || o.Lock.Tx || o.NeedsTicket:
		return o.newAttempt(&driver.Record{}).run(ctx)
	default:
		return o.body(withBody(ctx, "")) // there is nothing to lock and nothing to record
	}
	record, done, err := o.try(ctx, nil)
	for !done && err == nil {
		switch {
		case o.mayReplace(record):
			record, done, err = o.try(ctx, &record)
		case !o.repeats(record):
			return o.records.fail(ctx, lock.ErrKeyReused, o.explainReuse(record))
		case isFinal(record.State):
			return o.replay(ctx, record)
		case record.State == driver.Processing:
			record, err = o.records.awaitAttempt(ctx, record, o.Lock)
		default:
			return o.records.fail(ctx, lock.ErrOutcomeUnknown, nil)
		}
	}
	return err
}

// try makes an attempt. Unless that ends the call, it returns the record as it is now.
func (o *operation) try(ctx context.Context, previous *driver.Record) (record driver.Record, done bool, err error) {
	a := o.newAttempt(previous)
	err = a.run(ctx)
	switch {
	case !a.overtaken:
		return record, true, err
	case a.current != nil:
		return *a.current, false, nil
	}
	record, err = o.records.read(ctx, o.records.key)
	return record, false, err
}

// mayReplace reports whether an attempt of this call may replace record.
func (o *operation) mayReplace(record driver.Record) bool {
	if record.State == driver.Unknown {
		return o.Rerun && o.repeats(record)
	}
	return record.State == driver.Absent || record.State == driver.Failed
}

// isFinal reports whether repeats are answered from a record in this state.
func isFinal(state driver.State) bool { return state == driver.Succeeded || state == driver.Errored }

func (o *operation) explainReuse(record driver.Record) error {
	if record.Name == o.Lock.Name {
		return nil
	}
	return fmt.Errorf("the record is that of %q; if this method was renamed, give it name=%[1]q", record.Name)
}
