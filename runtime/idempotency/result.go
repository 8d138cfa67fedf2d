package idempotency

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

// The first byte of a record's Result says what follows. A new format takes a
// new tag.
const (
	tagPending  = 'p' // while processing or unknown: see pending
	tagResult   = 'r' // the outcome, from the codec
	tagNoResult = 'n' // why the outcome was not kept
	tagResolved = 'o' // nothing: an operator said that the call was done
)

func tagged[T string | []byte](tag byte, content T) []byte { return append([]byte{tag}, content...) }

func untag(result []byte) (tag byte, content []byte) {
	if len(result) == 0 {
		return 0, nil
	}
	return result[0], result[1:]
}

// pending is what a record holds until its outcome is known.
type pending struct {
	keep  time.Duration // for an operator, who does not have the directive
	guard string
}

func (p pending) encode() []byte {
	return append(binary.AppendVarint([]byte{tagPending}, int64(p.keep)), p.guard...)
}

func parsePending(result []byte) (_ pending, ok bool) {
	tag, content := untag(result)
	keep, size := binary.Varint(content)
	if tag != tagPending || size <= 0 {
		return pending{}, false
	}
	return pending{time.Duration(keep), string(content[size:])}, true
}

// encodeResult never fails: the record must say that the body succeeded even
// if it cannot say with what.
func (o *operation) encodeResult(arguments codec.Snapshot) []byte {
	result, err := encode(o.codec, o.Results, arguments)
	if err != nil {
		return tagged(tagNoResult, fmt.Sprintf("%.500v", err))
	}
	return result
}

func encode(c codec.Codec, results []any, arguments codec.Snapshot) ([]byte, error) {
	data, err := c.Encode(results, arguments)
	if err != nil {
		return nil, err
	}
	result := tagged(tagResult, data)
	if len(result) > driver.MaxResultLen {
		return nil, fmt.Errorf("it takes %d bytes, and the limit is %d", len(result), driver.MaxResultLen)
	}
	return result, nil
}

func (o *operation) replay(ctx context.Context, record driver.Record) error {
	if err := o.decodeResult(record.Result); err != nil {
		o.clearResults()
		return o.ledger.fail(ctx, lock.ErrNoResult, err)
	}
	noteReplay(ctx, true)
	core.Lock.Report(ctx, o.ledger.m, lock.Event{Kind: lock.Replayed, Name: o.Lock.Name, Key: o.Key})
	return nil
}

func (o *operation) decodeResult(result []byte) error {
	switch tag, content := untag(result); {
	case tag == tagResult:
		return o.codec.Decode(content, o.Results, o.Arguments)
	case tag == tagNoResult:
		return errors.New(string(content))
	case tag != tagResolved:
		return errUnreadable
	case len(o.Results) > 0:
		return errors.New("it was resolved by hand")
	}
	return nil
}
