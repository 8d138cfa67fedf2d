package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/faults/history"
)

// A keyRange is the keys that one kind of caller competes for.
type keyRange struct{ first, count int64 }

var (
	longKeys  = keyRange{0, 4}   // held across renewals, with waiters, so that every fault finds a holder
	fixedKeys = keyRange{4, 2}   // held past their fixed leases
	hotKeys   = keyRange{6, 3}   // always contended
	coolKeys  = keyRange{9, 503} // mostly free

	// The workers of the last release use only the keys above.
	keptKeys   = keyRange{512, 4} // under atleast=
	permitKeys = keyRange{516, 1} // with more callers than permits
)

// keyCount is how many keys Probe tries. A burst takes those that follow.
const keyCount = 517

// ContendedKey returns one of the keys that are always held or waited for.
func ContendedKey(random *rand.Rand) string { return keyName(random.Int64N(coolKeys.first)) }

func (r keyRange) pick(random *rand.Rand, n int) []int64 {
	keys := make([]int64, n)
	for i := range keys {
		keys[i] = r.first + random.Int64N(r.count)
	}
	return keys
}

// A Load is one process's share of a campaign.
type Load struct {
	caller
	tickets *ticketBoard
	burst   int // calls
	stopped atomic.Bool
	callers sync.WaitGroup
}

// StartLoad starts callers of every kind, which go on until [Load.Stop].
func StartLoad(client *Client, log *history.Recorder, config Config) (*Load, error) {
	tickets, err := openTicketBoard(config.History + ".tickets")
	if err != nil {
		return nil, err
	}
	l := &Load{caller: caller{client, newLockedService(new(service), client.Locks), log}, tickets: tickets, burst: 40 * config.Target.crowd()}
	kinds := []func(*rand.Rand) error{
		l.holdLong, l.holdLong, l.overrun, l.contend, l.contend, l.contend, l.payBriskly, l.payBriskly, l.payBriskly, l.paySlowly,
		l.submitForm,
	}
	if client.can.AtLeast {
		kinds = append(kinds, l.keep)
	}
	if client.can.Permits {
		kinds = append(kinds, l.takePermit, l.takePermit)
	}
	for range config.Target.crowd() {
		kinds = append(kinds, l.passBy)
	}
	for i, call := range kinds {
		random := rand.New(rand.NewPCG(config.Seed, uint64(i)))
		l.callers.Go(func() {
			for !l.stopped.Load() {
				switch err := call(random); {
				case errors.Is(err, lock.ErrClosed):
					return
				case errors.Is(err, lock.ErrUnavailable), errors.Is(err, errFellBack):
					time.Sleep(upTo(random, 400*time.Millisecond))
				}
			}
		})
	}
	return l, nil
}

// Stop returns once the calls that are under way have ended.
func (l *Load) Stop() {
	l.stopped.Store(true)
	l.callers.Wait()
}

// Drain shuts the manager down while the callers go on, and then stops them.
func (l *Load) Drain(ctx context.Context) error {
	began := l.log.Now()
	if err := l.Locks.Shutdown(ctx); err != nil {
		return err
	}
	l.log.Record(history.Event{Kind: history.Drain, Call: l.log.NewCall(), Since: began, At: l.log.Now()})
	l.Stop()
	return nil
}

// Burst makes more calls at once than the store can serve within their wait. Each
// has a fallback, which a store that is merely busy must not set off.
func (l *Load) Burst() {
	var calls sync.WaitGroup
	for i := range int64(l.burst) {
		v := visit{method: l.service.WriteOrFallBack, keys: []int64{keyCount + i}, wait: 20 * time.Millisecond, lease: Lease}
		calls.Go(func() { _ = l.visit(context.Background(), v) }) // the history has the outcome
	}
	calls.Wait()
}

// Probe takes every key without waiting, and fails if one is busy.
func (l *Load) Probe() error {
	const probers = 8
	errs := make([]error, probers)
	var running sync.WaitGroup
	for i := range int64(probers) {
		running.Go(func() {
			for key := i; key < keyCount && errs[i] == nil; key += probers {
				errs[i] = l.probe(key)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

// probe gives the process's connections a while to come back.
func (l *Load) probe(key int64) error {
	for giveUp := time.Now().Add(time.Minute); ; {
		err := l.visit(context.Background(), visit{method: l.service.Write, keys: []int64{key}, lease: Lease})
		if err == nil {
			return nil
		}
		if errors.Is(err, lock.ErrBusy) || time.Now().After(giveUp) {
			return fmt.Errorf("%s is %v: %w", keyName(key), outcomeOf(err), err)
		}
		time.Sleep(Lease) // a try that was given up on may have taken the key
	}
}

// anyVisit picks a writer, a reader, a list of either, a body that re-enters, a
// writer with a fallback, or a permit.
func (l *Load) anyVisit(random *rand.Rand, keys keyRange, wait time.Duration) visit {
	v := visit{method: l.service.Write, keys: keys.pick(random, 1), wait: wait, lease: Lease}
	switch n := random.IntN(20); {
	case n < 4:
		v.method, v.shared = l.service.Read, true
	case n < 6:
		v.method, v.keys = l.service.WriteAll, keys.pick(random, 2+random.IntN(2))
	case n < 7:
		v.method, v.keys, v.shared = l.service.ReadAll, keys.pick(random, 2), true
	case n < 9:
		v.nest = true
	case n < 13:
		v.method = l.service.WriteOrFallBack
	case n < 14 && l.can.Permits:
		v.method, v.shared, v.permits = l.service.Limit, true, permits
	}
	return v
}

func (l *Load) holdLong(random *rand.Rand) error {
	v := l.anyVisit(random, longKeys, Lease)
	v.stay = upTo(random, Lease*3/2)
	return l.visit(context.Background(), v)
}

func (l *Load) overrun(random *rand.Rand) error {
	return l.visit(context.Background(), visit{
		method: l.service.Fixed, keys: fixedKeys.pick(random, 1), wait: time.Second, lease: fixedLease, stay: upTo(random, 2*fixedLease),
	})
}

// keep hardly waits, so that the grant comes soon after the call, from which the checker counts.
func (l *Load) keep(random *rand.Rand) error {
	defer time.Sleep(upTo(random, 100*time.Millisecond))
	return l.visit(context.Background(), visit{
		method: l.service.Keep, keys: keptKeys.pick(random, 1), wait: upTo(random, 20*time.Millisecond), lease: Lease, atLeast: keptFor,
	})
}

// takePermit mostly stays for a moment, and now and then across a renewal.
func (l *Load) takePermit(random *rand.Rand) error {
	ctx, cancel := impatient(random)
	defer cancel()
	v := visit{method: l.service.Limit, keys: permitKeys.pick(random, 1), wait: upTo(random, Lease), lease: Lease, shared: true, permits: permits}
	v.stay = upTo(random, 20*time.Millisecond)
	if random.IntN(10) == 0 {
		v.stay = upTo(random, Lease*3/2)
	}
	return l.visit(ctx, v)
}

func (l *Load) contend(random *rand.Rand) error {
	ctx, cancel := impatient(random)
	defer cancel()
	v := l.anyVisit(random, hotKeys, upTo(random, time.Second))
	v.stay = upTo(random, time.Millisecond)
	return l.visit(ctx, v)
}

func (l *Load) passBy(random *rand.Rand) error {
	ctx, cancel := impatient(random)
	defer cancel()
	return l.visit(ctx, l.anyVisit(random, coolKeys, time.Duration(random.IntN(4))*10*time.Millisecond))
}

// payBriskly sends a request that the other processes are sending just now, or
// repeats one of the last seconds, which a fault may have come between.
func (l *Load) payBriskly(random *rand.Rand) error {
	const newRequestEvery = 40 * time.Millisecond
	at := l.log.Now()
	if random.IntN(2) == 0 {
		at -= upTo(random, 5*Lease)
	}
	request := int64(at / newRequestEvery)
	if err := l.send(random, request, 0); err != nil || random.IntN(4) > 0 {
		return err
	}
	return l.send(random, request, 0) // as if the answer had been lost
}

// paySlowly lingers after the effect, so that crashes and losses come before the
// outcome is stored. Its requests are apart from payBriskly's, and come again for a while.
func (l *Load) paySlowly(random *rand.Rand) error {
	const newRequestEvery = 100 * time.Millisecond
	at := l.log.Now() - upTo(random, 5*Lease)
	defer time.Sleep(5 * time.Millisecond)
	return l.send(random, -int64(at/newRequestEvery), upTo(random, time.Second))
}

func (l *Load) send(random *rand.Rand, request int64, linger time.Duration) error {
	ctx, cancel := impatient(random)
	defer cancel()
	return l.pay(ctx, payment{
		request: request, wait: 50 * time.Millisecond, linger: linger,
		inTx: l.exec != nil && request%2 == 0, joined: random.IntN(2) == 0,
		decline: random.IntN(10) == 0, failLate: random.IntN(10) == 0,
	})
}

// impatient returns a context that, one time in ten, ends in the middle of its call.
func impatient(random *rand.Rand) (context.Context, context.CancelFunc) {
	if random.IntN(10) > 0 {
		return context.Background(), func() {}
	}
	return context.WithTimeout(context.Background(), upTo(random, 10*time.Millisecond))
}

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}
