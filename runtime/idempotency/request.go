package idempotency

import (
	"crypto/sha256"
	"slices"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// identify works out what a repeat must have in common with this call.
func (o *operation) identify() (err error) {
	if o.request, err = o.codec.Request(o.Same); err != nil {
		return err
	}
	if o.request.HasEqualMethods {
		o.identity.before = o.request.Describe()
	}
	if o.SameKeys {
		o.identity.keys = hashKeys(o.Lock)
	}
	return nil
}

// hashKeys ignores the order of a list and its duplicates, as the lock does.
func hashKeys(call lock.Call) string {
	keys := []string{call.Key}
	if call.Keys != nil {
		keys = slices.Compact(slices.Sorted(slices.Values(call.Keys)))
	}
	var joined []byte
	for _, key := range keys {
		joined = appendField(joined, key)
	}
	sum := sha256.Sum256(joined)
	return string(sum[:])
}

// repeats reports whether this call is the request that record was written for.
func (o *operation) repeats(record driver.Record) bool {
	first := parsePayload(record.Result).identity
	switch {
	case record.Name != o.Lock.Name:
		return false
	case first.keys != "" && o.identity.keys != "" && first.keys != o.identity.keys:
		return false
	}
	return o.request.HasFingerprint(record.Fingerprint) ||
		first.before != "" && o.request.Matches(first.before) ||
		first.changed != "" && o.request.Matches(first.changed)
}

// noteChangedRequest runs after the body. A caller may retry with the very arguments
// that the body has written to, for instance with an order that now has its ID.
func (a *attempt) noteChangedRequest() {
	if len(a.Arguments) == 0 {
		return
	}
	if now, err := a.codec.Request(a.Same); err == nil && !slices.Equal(now.Fingerprint, a.request.Fingerprint) {
		a.changed = now.Describe()
	}
}

// record returns this attempt's record in the given state.
func (a *attempt) record(state driver.State, p payload) driver.Record {
	fingerprint := a.request.Fingerprint
	p.identity = a.identity
	if a.previous.State == driver.Unknown {
		// A rerun may have come in another form than the first call, whose form still counts.
		fingerprint, p.identity = a.previous.Fingerprint, parsePayload(a.previous.Result).identity
	}
	if a.changed != "" {
		p.changed = a.changed
	}
	record := driver.Record{
		Revision:    driver.Revision{Attempt: a.id, State: state},
		Key:         a.records.key,
		Name:        a.Lock.Name,
		Fingerprint: fingerprint,
	}
	if state != driver.Failed {
		record.Result = p.encode()
	}
	return record
}
