package lock

import (
	"context"
	"errors"
	"time"
)

// Do runs fn while it holds key, and returns fn's error. Unless told otherwise
// it waits 5 s for a reentrant write lock that the watchdog renews.
func (m *Manager) Do(ctx context.Context, key string, fn func(context.Context) error, opts ...CallOption) (err error) {
	call := newCall("Do", key, opts)
	hold, err := m.Acquire(ctx, call)
	if err != nil {
		return err
	}
	defer hold.Release(&err)
	switch {
	case hold.Skipped():
		return nil
	case call.Tx:
		return hold.Transact(fn)
	}
	return fn(hold.Context())
}

// Lock takes key as [Manager.Do] does, for code that does not fit in a closure. Give
// [Hold.Context] to the work, and defer [Hold.Unlock]: the key is renewed until then,
// even after ctx has ended.
//
// With [SkipIfBusy], a busy key is [ErrBusy]. [InTransaction] is refused.
func (m *Manager) Lock(ctx context.Context, key string, opts ...CallOption) (*Hold, error) {
	call := newCall("Lock", key, opts)
	if call.Tx {
		return nil, m.refuseTransaction(ctx, call.Name)
	}
	call.Wait, call.SkipIfBusy = call.wait(), false
	return m.Acquire(ctx, call)
}

func (m *Manager) refuseTransaction(ctx context.Context, name string) error {
	return m.fail(ctx, newError(ErrRefused, m.names.intern(name), "", errors.New("only Manager.Do can run a transaction")))
}

func newCall(name, key string, opts []CallOption) Call {
	call := Call{Name: name, Key: key, Wait: 5 * time.Second, Lease: Watchdog}
	for _, opt := range opts {
		call = opt(call)
	}
	return call
}

// A CallOption sets for [Manager.Do], [Manager.Lock] or [Manager.Lead] what an option
// sets in a directive.
type CallOption func(Call) Call

// Wait limits the wait for the key, never the body. Zero tries once, and
// [Forever] waits until the context ends.
func Wait(d time.Duration) CallOption {
	return func(c Call) Call { c.Wait = d; return c }
}

// Lease sets a fixed lease, which is not renewed, in place of the [Watchdog].
func Lease(d time.Duration) CallOption {
	return func(c Call) Call { c.Lease = d; return c }
}

// Name sets the label in metrics, logs and traces. Use a constant.
func Name(name string) CallOption {
	return func(c Call) Call { c.Name = name; return c }
}

// Fail sets what a busy key returns. The result matches both err and [ErrBusy].
func Fail(err error) CallOption {
	return func(c Call) Call { c.BusyError = func() error { return err }; return c }
}

// Shared takes a read lock, which other readers share. With [Permits], their limit applies.
func Shared() CallOption {
	return func(c Call) Call {
		if c.Mode == Write {
			c.Mode = Read
		}
		return c
	}
}

// Permits lets at most n calls hold the key at once, in all processes together.
// A call that writes the key excludes them all.
func Permits(n int) CallOption {
	return func(c Call) Call { c.Mode, c.Permits = Permit, n; return c }
}

// AlsoKeys adds keys to the call, which takes all of them or none.
func AlsoKeys(keys ...string) CallOption {
	return func(c Call) Call {
		if c.Keys == nil {
			c.Key, c.Keys = "", []string{c.Key}
		}
		c.Keys = append(c.Keys, keys...)
		return c
	}
}

// NoReentry makes the call busy at once if its context holds the key already.
func NoReentry() CallOption {
	return func(c Call) Call { c.NoReentry = true; return c }
}

// SkipIfBusy tries once, and returns nil without running the body if the key
// is busy.
func SkipIfBusy() CallOption {
	return func(c Call) Call { c.SkipIfBusy = true; return c }
}

// AtLeast keeps the key taken for d from the grant, though the call returns
// earlier.
func AtLeast(d time.Duration) CallOption {
	return func(c Call) Call { c.AtLeast = d; return c }
}

// InTransaction runs the body in a transaction that ends before the unlock.
// The manager needs [WithTransactions].
func InTransaction() CallOption {
	return func(c Call) Call { c.Tx = true; return c }
}
