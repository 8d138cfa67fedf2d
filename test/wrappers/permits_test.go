package wrappers_test

import (
	"context"
	"errors"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/permits"
)

func TestPermits(t *testing.T) {
	locks, _ := newManager(t)
	exports := &permits.Exports{}
	s, stranger := permits.NewLockedExports(exports, locks), t.Context()
	// holders makes the call from within its own body, as another owner, until it fails.
	holders := func(call func() error) (n int, err error) {
		exports.Body = func(context.Context) error {
			n++
			if n == 10 {
				return nil
			}
			return call()
		}
		err = call()
		return n, err
	}
	for _, c := range []struct {
		name    string
		call    func() error
		holders int
		want    error
	}{
		{"a constant", func() error { return s.Run(stranger, "a") }, 2, lock.ErrBusy},
		{"a field", func() error { return s.RunForPlan(stranger, "a", &permits.Plan{Seats: 5}) }, 5, lock.ErrBusy},
		{"zero", func() error { return s.RunForPlan(stranger, "a", &permits.Plan{}) }, 0, lock.ErrRefused},
		{"a nil on the path", func() error { return s.RunForPlan(stranger, "a", nil) }, 0, lock.ErrBadKey},
	} {
		if n, err := holders(c.call); n != c.holders || !errors.Is(err, c.want) {
			t.Errorf("%s: %d holders and then %v, want %d and %v", c.name, n, err, c.holders, c.want)
		}
	}

	exports.Body = func(ctx context.Context) error {
		exports.Body = func(context.Context) error { return nil }
		if err := s.Purge(stranger, "a"); !errors.Is(err, lock.ErrBusy) {
			t.Errorf("a writer beside a permit: %v", err)
		}
		return s.RunForPlan(ctx, "a", &permits.Plan{Seats: 1})
	}
	if err := s.RunForPlan(stranger, "a", &permits.Plan{Seats: 1}); err != nil {
		t.Errorf("re-entry of the only permit: %v", err)
	}
}
