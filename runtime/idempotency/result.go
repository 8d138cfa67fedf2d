package idempotency

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

// finalRecord returns the record of a body that returned bodyErr, which may be nil.
// It never fails: the record must say that the body ran even if it cannot say with
// what results.
func (a *attempt) finalRecord(bodyErr error) driver.Record {
	state, outcome := driver.Succeeded, codec.Outcome{Err: bodyErr}
	if bodyErr != nil {
		state = driver.Errored
	}
	if a.Format != None {
		outcome.Results, outcome.Before = a.Results, a.arguments
	} else if bodyErr == nil {
		return a.record(state, payload{tag: tagDone})
	}
	record, err := a.recordOf(state, outcome)
	if err != nil && bodyErr != nil {
		record, err = a.recordOf(state, codec.Outcome{Err: bodyErr}) // which always fits
	}
	if err != nil {
		return a.record(state, payload{tag: tagNoResult, content: fmt.Appendf(nil, "%.500v", err)})
	}
	return record
}

func (a *attempt) recordOf(state driver.State, outcome codec.Outcome) (driver.Record, error) {
	data, err := a.codec.Encode(outcome)
	if err != nil {
		return driver.Record{}, err
	}
	record := a.record(state, payload{tag: tagOutcome, content: data})
	return record, checkSize(record)
}

func checkSize(record driver.Record) error {
	if n := len(record.Result); n > driver.MaxResultLen {
		return fmt.Errorf("it takes %d bytes, and the limit is %d", n, driver.MaxResultLen)
	}
	return nil
}

// replay answers from a record that has succeeded or errored.
func (o *operation) replay(ctx context.Context, record driver.Record) (bodyErr error) {
	stored := parsePayload(record.Result)
	err := o.restore(stored)
	if err != nil {
		o.clearResults()
	}
	if record.State == driver.Errored {
		// The error is the answer, with or without the results that came beside it.
		bodyErr, err = codec.DecodeError(stored.content), nil
		if bodyErr == nil {
			return o.records.fail(ctx, lock.ErrRefused, errUnreadable)
		}
	}
	if err != nil {
		return o.records.fail(ctx, lock.ErrNoResult, err)
	}
	noteReplay(ctx, true)
	core.Lock.Report(ctx, o.records.m, lock.Event{Kind: lock.Replayed, Name: o.Lock.Name, Key: o.records.key})
	return bodyErr
}

// restore fills in the results and the arguments.
func (o *operation) restore(stored payload) error {
	switch {
	case o.Format == None:
		o.clearResults()
	case stored.tag == tagOutcome:
		arguments := make([]codec.Argument, len(o.Arguments))
		for i, value := range o.Arguments {
			compared := sync.OnceValue(func() bool {
				return slices.ContainsFunc(o.Same, func(same any) bool { return reflect.DeepEqual(same, value) })
			})
			arguments[i] = codec.Argument{Value: value, AsFound: compared}
		}
		return o.codec.Decode(stored.content, o.Results, arguments)
	case stored.tag == tagNoResult:
		return errors.New(string(stored.content))
	case stored.tag != tagDone:
		return errUnreadable
	case len(o.Results) > 0:
		return errors.New("it was resolved by hand, or stored under result=none")
	}
	return nil
}

func (o *operation) clearResults() {
	for _, result := range o.Results {
		reflect.ValueOf(result).Elem().SetZero()
	}
}
