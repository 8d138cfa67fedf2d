package etcd_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func (s *site) session() *concurrency.Session {
	session, err := concurrency.NewSession(s.raw)
	must(s.tb, err)
	return session
}

func underMutex(ctx context.Context, mutex *concurrency.Mutex, body func(context.Context) error) error {
	if err := mutex.Lock(ctx); err != nil {
		return err
	}
	if err := body(ctx); err != nil {
		return err
	}
	return mutex.Unlock(ctx)
}

func TestMutexAndStoreWaitForEachOther(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]lock.CallOption{"write": nil, "read": {lock.Shared()}, "permit": {lock.Permits(5)}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			store := s.store()
			m, mutex := manager(t, store), concurrency.NewMutex(s.session(), s.prefix+key)

			ours := hold(t, m, key, opts...)
			want(t, mutex.TryLock(t.Context()), concurrency.ErrLocked, "")
			theirs := inBackground(func() error { return mutex.Lock(t.Context()) })
			s.awaitEntries(2)
			wantWaiting(t, theirs)
			must(t, ours.Unlock())
			must(t, <-theirs)

			want(t, m.Do(t.Context(), key, nothing, append(opts, lock.Wait(0))...), lock.ErrBusy, "")
			next := inBackground(func() error { return m.Do(t.Context(), key, nothing, append(opts, lock.Wait(patience))...) })
			s.awaitEntries(2)
			wantWaiting(t, next)
			state, err := store.Lock(t.Context(), key)
			must(t, err)
			if len(state.Holders) != 1 || state.Holders[0].Mode != driver.Write || state.Holders[0].Age != 0 || state.Waiters != 1 {
				t.Errorf("a mutex with one waiter is described as %+v", state)
			}
			must(t, mutex.Unlock(t.Context()))
			must(t, <-next)
		})
	}
}

func TestMutexesAndStoresContend(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var inside, lastToken atomic.Int64
	body := func(ctx context.Context) error {
		defer inside.Add(-1)
		if inside.Add(1) > 1 {
			t.Error("safety violation: two bodies run at once")
		}
		if token, ok := lock.FencingToken(ctx); ok && lastToken.Swap(token) >= token {
			t.Errorf("safety violation: the token %d is not above the one before", token)
		}
		time.Sleep(time.Millisecond)
		return nil
	}
	var callers sync.WaitGroup
	defer callers.Wait()
	contend := func(call func() error) {
		callers.Go(func() {
			for range 15 {
				if err := call(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 2 {
		m, mutex := manager(t, s.store()), concurrency.NewMutex(s.session(), s.prefix+key)
		contend(func() error { return underMutex(t.Context(), mutex, body) })
		for range 4 {
			contend(func() error { return m.Do(t.Context(), key, body, lock.Wait(patience)) })
		}
	}
}
