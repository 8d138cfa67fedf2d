package idempotency

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

// reserved begins the keys of this package's own records and locks.
const reserved = "lockgen:"

// An operation is one call of Do.
type operation struct {
	Call
	ledger      ledger
	body        func(context.Context) error
	codec       codec.Codec
	fingerprint []byte
}

func newOperation(ctx context.Context, m *lock.Manager, call Call, body func(context.Context) error) (*operation, error) {
	// These may outlive the call, and its caller may reuse their memory.
	call.Key, call.Lock.Name = strings.Clone(call.Key), strings.Clone(call.Lock.Name)
	o := &operation{Call: call, body: body, codec: codec.Codec{Messages: call.Messages}}
	o.ledger = ledger{m: m, name: call.Lock.Name, key: call.Key, inTx: call.Lock.Tx}
	if call.Lock.Wait != lock.Forever {
		o.ledger.deadline = time.Now().Add(call.Lock.Wait)
	}
	if o.Key == "" && o.NeedsTicket {
		return o, nil
	}
	if err := checkKey(o.Key); err != nil {
		return nil, core.Lock.Fail(ctx, m, lock.ErrBadKey, call.Lock.Name, "", err)
	}
	if err := o.prepare(); err != nil {
		return nil, o.ledger.fail(ctx, lock.ErrRefused, err)
	}
	return o, nil
}

func checkKey(key string) error {
	switch {
	case key == "":
		return errors.New("the idempotency key is empty")
	case len(key) > driver.MaxKeyLen:
		return fmt.Errorf("the idempotency key has %d bytes, and the limit is %d", len(key), driver.MaxKeyLen)
	case strings.HasPrefix(key, reserved):
		return fmt.Errorf("idempotency keys that begin with %q are reserved", reserved)
	}
	return nil
}

func (o *operation) prepare() (err error) {
	if o.Keep <= 0 {
		return fmt.Errorf("keep is %v, and must be positive", o.Keep)
	}
	for _, result := range o.Results {
		if err := codec.Storable(reflect.TypeOf(result).Elem()); err != nil {
			return fmt.Errorf("the result could not be replayed: %w", err)
		}
	}
	if o.fingerprint, err = o.codec.Fingerprint(o.Same); err != nil {
		return fmt.Errorf("%w; say what identifies the request with same=", err)
	}
	return o.ledger.open()
}

// run follows the record until this call can answer from it or gets to run.
func (o *operation) run(ctx context.Context) error {
	if o.Key == "" {
		return o.attempt(ctx, &driver.Record{})
	}
	record, done, err := o.try(ctx, nil)
	for !done && err == nil {
		switch {
		case o.mayFollow(record):
			record, done, err = o.try(ctx, &record)
		case !bytes.Equal(record.Fingerprint, o.fingerprint):
			return o.ledger.fail(ctx, lock.ErrKeyReused, nil)
		case record.State == driver.Succeeded:
			return o.replay(ctx, record)
		case record.State == driver.Processing:
			record, err = o.ledger.outwait(ctx, record, o.Lock)
		default:
			return o.ledger.fail(ctx, lock.ErrOutcomeUnknown, nil)
		}
	}
	return err
}

// try makes an attempt. Unless that ends the call, it returns the record as it is now.
func (o *operation) try(ctx context.Context, previous *driver.Record) (record driver.Record, done bool, err error) {
	var other overtaken // only this call's own: a body cannot return such an error
	if err = o.attempt(ctx, previous); !errors.As(err, &other) {
		return record, true, err
	}
	if other.unread {
		record, err = o.ledger.read(ctx)
		return record, false, err
	}
	return other.by, false, nil
}

// mayFollow reports whether an attempt of this call may replace record.
func (o *operation) mayFollow(record driver.Record) bool {
	if record.State == driver.Unknown {
		return o.Rerun && bytes.Equal(record.Fingerprint, o.fingerprint)
	}
	return record.State == driver.Absent || record.State == driver.Failed
}

func (o *operation) clearResults() {
	for _, result := range o.Results {
		reflect.ValueOf(result).Elem().SetZero()
	}
}
