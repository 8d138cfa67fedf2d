//go:build go1.26

package storetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

// A process is a manager with a store and a link of its own.
type process struct {
	*lock.Manager
	w      *world
	link   *faultnet.Link
	opened driver.Store // as the harness made it
	store  driver.Store // subject to the link's faults

	ctx     context.Context
	cancel  context.CancelFunc
	waiting sync.WaitGroup
	mu      sync.Mutex
	holds   []*lock.Hold
}

// process starts a process whose leases do not run out during a case.
func (w *world) process() *process { return w.processWithLease(longLease) }

func (w *world) processWithLease(lease time.Duration) *process {
	w.Helper()
	p := w.coldProcess(faultnet.NewLink(), lease, w.backend.Open)

	// Faults and time limits are meant for a store that is connected.
	w.eventually(func() error {
		return p.Do(p.ctx, fmt.Sprint("warm-up ", len(w.processes)), func(context.Context) error { return nil })
	})
	if p.link.Requests() == 0 {
		w.Fatal("the store did not use Client.Dial; a harness for a store without a network sets InProcess")
	}
	return p
}

// coldProcess starts a process that has made no call yet.
func (w *world) coldProcess(link *faultnet.Link, lease time.Duration, open func(*testing.T, Client) driver.Store) *process {
	p := &process{w: w, link: link}
	w.Cleanup(p.link.Cut)
	p.opened = open(w.T, Client{Dial: p.link.Dial, Lease: lease})
	p.store = p.opened
	if w.InProcess {
		p.store = newLinkedStore(p.opened, p.link)
	}
	p.Manager = newManager(p.store, lease)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	w.Cleanup(func() { p.link.Heal(); p.stop() })
	w.processes = append(w.processes, p)
	return p
}

func newManager(store driver.Store, lease time.Duration, opts ...lock.Option) *lock.Manager {
	return lock.NewManager(store, append(opts, lock.WithWatchdogLease(lease), lock.WithLogger(slog.New(slog.DiscardHandler)))...)
}

// stop ends whatever the case left running.
func (p *process) stop() {
	p.cancel()
	p.waiting.Wait()
	for _, hold := range p.holds {
		hold.Release(nil)
	}
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	if err := p.Shutdown(ctx); err != nil && !p.w.Failed() {
		p.w.Errorf("the manager still has calls or releases under way: %v", err)
	}
}

// acquire waits for up to waitLimit, unless the options say otherwise.
func (p *process) acquire(ctx context.Context, key string, opts ...lock.CallOption) (*lock.Hold, error) {
	call := lock.Call{Name: "storetest", Key: key, Wait: waitLimit, Lease: lock.Watchdog}
	for _, opt := range opts {
		call = opt(call)
	}
	hold, err := p.Acquire(ctx, call)
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.holds = append(p.holds, hold)
	}
	return hold, err
}

func (p *process) hold(key string, opts ...lock.CallOption) *lock.Hold {
	p.w.Helper()
	hold, err := p.acquire(p.ctx, key, opts...)
	p.w.must("taking a free key", err)
	return hold
}

func release(hold *lock.Hold) (err error) {
	hold.Release(&err)
	return err
}

func token(hold *lock.Hold) int64 {
	token, _ := lock.FencingToken(hold.Context())
	return token
}

// touch takes key and releases it at once.
func (p *process) touch(key string, wait time.Duration, opts ...lock.CallOption) error {
	hold, err := p.acquire(p.ctx, key, append(opts, lock.Wait(wait))...)
	if err != nil {
		return err
	}
	return release(hold)
}

// try touches key without waiting, until the store answers.
func (p *process) try(key string, opts ...lock.CallOption) error {
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(100 * time.Millisecond) {
		err := p.touch(key, 0, opts...)
		// On a busy machine an answer may take longer than driver.DeadlineGrace.
		if !errors.Is(err, lock.ErrUnavailable) || time.Now().After(deadline) {
			return err
		}
	}
}

func (p *process) wantBusy(key string, opts ...lock.CallOption) {
	p.w.Helper()
	p.w.want("trying a held key", p.try(key, opts...), lock.ErrBusy)
}

// isFree checks that key is free now, not that it becomes so.
func (p *process) isFree(key string) error {
	err := p.touch(key, 0)
	if errors.Is(err, lock.ErrUnavailable) {
		// The request that came too late may have the key for a moment.
		return p.touch(key, waitLimit)
	}
	return err
}

func (p *process) wantFree(key string) {
	p.w.Helper()
	p.w.must("trying a free key", p.isFree(key))
}

// wantFreeSoon allows for a release that goes on in the background.
func (p *process) wantFreeSoon(key string) {
	p.w.Helper()
	p.w.must("waiting for a key to come free", p.touch(key, waitLimit))
}

// A waiter is a call that acquires in the background.
type waiter struct {
	w    *world
	done chan struct{}
	hold *lock.Hold
	err  error
}

func (p *process) wait(key string, opts ...lock.CallOption) *waiter {
	return p.waitUnder(p.ctx, key, opts...)
}

func (p *process) waitUnder(ctx context.Context, key string, opts ...lock.CallOption) *waiter {
	c := &waiter{w: p.w, done: make(chan struct{})}
	p.waiting.Go(func() {
		defer close(c.done)
		c.hold, c.err = p.acquire(ctx, key, append([]lock.CallOption{lock.Wait(2 * waitLimit)}, opts...)...)
	})
	return c
}

func (c *waiter) result() error {
	c.w.Helper()
	select {
	case <-c.done:
	case <-time.After(waitLimit):
		c.w.Fatalf("a call still waits after %v", waitLimit)
	}
	return c.err
}

func (c *waiter) entered() *lock.Hold {
	c.w.Helper()
	c.w.must("waiting for a key", c.result())
	return c.hold
}

func (c *waiter) wantWaiting() {
	c.w.Helper()
	select {
	case <-c.done:
		c.w.Fatalf("a call stopped waiting for a held key, with error %v", c.err)
	default:
	}
}
