package lock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/parallel"
)

const (
	// releaseTimeout limits one try at a release.
	releaseTimeout = time.Second

	// briefTimeout is how long a call that fails anyway waits for its clean-up.
	briefTimeout = 100 * time.Millisecond
)

// A release gives leases back to the store, over as many tries as that takes.
type release struct {
	m      *Manager
	leases []*lease                    // those that the store may still have
	undo   func(context.Context) error // takes back a mark; the keys are freed only after that
	brief  bool                        // the caller waits only for one short try, whose timeout is not reported
	tried  bool                        // an earlier try may have freed the leases, so ErrLost does not prove a loss
	gone   []*lease                    // those that the store no longer had
	unsure []*lease                    // the same, after an earlier try that may have freed them
}

// free gives back the leases of a call whose body has ended, and marks as lost
// those that turn out to be gone. It reports whether it has stored an outcome.
// The caller holds m.mu, which free lets go of while it waits.
func (m *Manager) free(leases []*lease, o *outcome) (stored bool) {
	if len(leases) == 0 {
		return false
	}
	r := m.newRelease(leases)
	ctx := m.releases.get(m.now(), releaseTimeout)
	if o != nil {
		m.mu.Unlock()
		errs := m.batcher.ReleaseAll(ctx, claimsOf(leases), o.swap)
		if o.swap.Done() {
			_ = r.applyAnswers(errs) // what failed is tried again below
		}
		r.tried = o.swap.Sent
		stored = o.finish()
		m.mu.Lock()
		ctx = m.releases.get(m.now(), releaseTimeout)
	}
	r.run(ctx, leases)
	for _, l := range r.gone {
		// After lossAt the lease may have run out while the release travelled, which is no loss.
		if m.now() < l.lossAt {
			l.state, l.err = lost, driver.ErrLost
		}
	}
	// The store has not confirmed that it still had these.
	for _, l := range slices.Concat(r.gone, r.unsure, r.leases) {
		if l.state != lost && m.usedUpByJump(l) {
			l.state, l.err = lost, errSuspended
		}
	}
	return stored
}

// freeBriefly is free for a call that has an error to return, and whose store may be down.
func (m *Manager) freeBriefly(leases []*lease, mark *mark) {
	if len(leases) == 0 {
		return
	}
	r := m.newRelease(leases)
	r.brief = true
	if mark != nil {
		r.undo = mark.undo
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefTimeout)
	defer cancel()
	r.run(ctx, leases)
}

func (m *Manager) newRelease(leases []*lease) release {
	for _, l := range leases {
		m.watchdog.forget(l)
		if l.state == held {
			l.state = freed
		}
	}
	return release{m: m, leases: leases}
}

// run tries the release, and leaves what has failed to the background queue. Either way
// it promotes the local waiters of all the leases. The caller holds m.mu, which run lets
// go of while it waits.
func (r *release) run(ctx context.Context, all []*lease) {
	m := r.m
	m.mu.Unlock()
	var err error
	if r.brief {
		err = r.try(ctx)
	} else {
		err = driver.Retry(ctx, time.Time{}, 0, func() error { return r.try(ctx) })
	}
	wasHeld := false
	for _, l := range r.leases {
		wasHeld = wasHeld || l.state == freed
		if l.state == freed && (!r.brief || ctx.Err() == nil) {
			m.report(context.Background(), l.event(ReleaseFailed, err))
		}
	}
	m.mu.Lock()
	for _, l := range all {
		m.promoteNext(l)
	}
	if driver.Retryable(err) {
		m.freeLater(slices.Clone(r.leases), r.undo, wasHeld)
	}
}

// freeLater retries a release until its keys must have expired. Keys that are known
// to be held go before those that only might be. The caller holds m.mu.
func (m *Manager) freeLater(leases []*lease, undo func(context.Context) error, held bool) {
	r, limit := &release{m: m, leases: leases, undo: undo, tried: true}, driver.MaxReplyTimeout
	for _, l := range leases {
		limit = max(limit, l.asked, l.keepUntil.since(m.now()))
	}
	if undo != nil {
		limit = max(limit, outcomeLimit)
	}
	m.enqueue(task{try: r.try, timeout: releaseTimeout, until: m.now().add(limit)}, held || undo != nil)
}

func (r *release) try(ctx context.Context) error {
	if r.undo != nil {
		if err := r.undo(ctx); driver.Retryable(err) {
			return err
		}
		r.undo = nil
	}
	if len(r.leases) == 1 {
		return r.applyAnswers([]error{r.m.sendRelease(ctx, r.leases[0])})
	}
	return r.applyAnswers(r.m.sendReleases(ctx, r.leases))
}

// applyAnswers takes the store's answer for each lease, and keeps the leases whose release
// has failed. It returns one of those failures: a retryable one, if there is any.
func (r *release) applyAnswers(errs []error) (failure error) {
	var left []*lease
	for i, err := range errs {
		switch l := r.leases[i]; {
		case err == nil:
		case !errors.Is(err, driver.ErrLost):
			left = append(left, l)
			if !driver.Retryable(failure) {
				failure = err
			}
		case !r.tried:
			r.gone = append(r.gone, l)
		default:
			r.unsure = append(r.unsure, l)
		}
	}
	r.leases, r.tried = left, true
	return failure
}

// sendRelease releases l, or under atleast sets its lease to end at the right time.
func (m *Manager) sendRelease(ctx context.Context, l *lease) error {
	left := l.keepUntil.since(m.now())
	if left <= 0 {
		return l.claim.Release(ctx)
	}
	renewal := []driver.Renewal{{Claim: l.claim, Lease: max(left, time.Millisecond), Last: true}}
	m.store.Renew(ctx, renewal)
	return renewal[0].Err
}

// sendReleases uses one exchange if it can, and otherwise one for each key, side by side.
func (m *Manager) sendReleases(ctx context.Context, leases []*lease) []error {
	if len(leases) == 0 {
		return nil
	}
	now := m.now()
	if m.batcher != nil && !slices.ContainsFunc(leases, func(l *lease) bool { return l.keepUntil > now }) {
		return m.batcher.ReleaseAll(ctx, claimsOf(leases), nil)
	}
	return parallel.Map(leases, func(l *lease) error { return m.sendRelease(ctx, l) })
}

func claimsOf(leases []*lease) []driver.Claim {
	claims := make([]driver.Claim, len(leases))
	for i, l := range leases {
		claims[i] = l.claim
	}
	return claims
}
