package lock

import (
	"context"
	"errors"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// leadRetryPause is how long Lead waits after it has failed to get its key.
const leadRetryPause = 500 * time.Millisecond

// Lead runs fn on one instance at a time. It waits for key for as long as that takes,
// through outages of the store, and then calls fn, which should run until its
// context ends. If the key is lost, that context ends with the cause [ErrLost], and
// once fn has returned, Lead waits for the key again.
//
// Lead returns the error of ctx when that ends, and [ErrClosed] after [Manager.Close],
// which also ends fn's context. If fn returns by itself, Lead frees the key and
// returns fn's error. A bad key, or a set-up that is refused from the start, is returned
// at once. A later refusal counts as an outage: a failover may leave a server read-only for a while.
//
// With [Permits], that many instances lead at once. [Wait], [SkipIfBusy] and [Shared]
// do not apply, and [InTransaction] is refused.
func (m *Manager) Lead(ctx context.Context, key string, fn func(context.Context) error, opts ...CallOption) error {
	call := newCall("Lead", key, opts)
	if call.Tx {
		return m.refuseTransaction(ctx, call.Name)
	}
	if call.Mode == Read {
		call.Mode = Write
	}
	call.Wait, call.SkipIfBusy, call.leader = Forever, false, true
	for began := time.Now(); ctx.Err() == nil; {
		var e *Error
		h, err := m.Acquire(ctx, call)
		switch {
		case err == nil:
			interrupted, err := h.lead(fn)
			if !interrupted {
				return err
			}
		case !errors.As(err, &e):
			return err
		case errors.Is(e.Kind, ErrUnavailable), errors.Is(e.Kind, ErrLost), errors.Is(e.Kind, ErrBusy),
			errors.Is(e.Kind, ErrRefused) && time.Since(began) > driver.MaxReplyTimeout:
			_ = driver.Sleep(ctx, leadRetryPause) // the loop sees the end of ctx
		default:
			return m.mapError(e)
		}
	}
	return ctx.Err()
}

// lead runs fn and releases h. It reports whether fn's context ended before fn did.
func (h *Hold) lead(fn func(context.Context) error) (interrupted bool, err error) {
	defer h.Release(&err)
	err = fn(h.Context())
	return h.ctx.Err() != nil, err
}
