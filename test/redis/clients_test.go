package redis_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
	"github.com/lockgen/lockgen/test/redis/redistest"
)

var quiet = lock.WithLogger(slog.New(slog.DiscardHandler))

// linkedStore returns a store that has connected and loaded its script.
func linkedStore(t *testing.T) (*redisstore.Store, *faultnet.Link, *redis.Client) {
	link := faultnet.NewLink()
	client := redis.NewClient(&redis.Options{Addr: loneRedis(t).Addr, Dialer: link.Dial, PoolSize: 6})
	t.Cleanup(func() { _ = client.Close() })
	store := redisstore.New(client, redisstore.WithPrefix(rand.Text()+":"))
	must(t, lock.NewManager(store).Do(t.Context(), "warm-up", idle))
	return store, link, client
}

// Left to itself, go-redis would send the release again, which finds the keys gone.
func TestLostReplyToAReleaseIsNoLoss(t *testing.T) {
	t.Parallel()
	for _, more := range [][]string{nil, {"b", "c"}} {
		store, link, client := linkedStore(t)
		err := lock.NewManager(store, quiet).Do(t.Context(), "a", func(context.Context) error {
			link.DropReply(1)
			return nil
		}, lock.AlsoKeys(more...))
		if err != nil || link.Armed() {
			t.Errorf("with %d keys: %v", 1+len(more), err)
		}
		if client.Options().MaxRetries != 3 || client.Options().ContextTimeoutEnabled {
			t.Error("the store has changed the options of the application's client")
		}
	}
}

// While Redis is quick, calls that share a batch first wait for nothing but their replies.
func TestCallsHeedTheirContextsWhenAQuickServerFallsSilent(t *testing.T) {
	t.Parallel()
	store, link, _ := linkedStore(t)
	m := lock.NewManager(store, quiet)
	for range 10 {
		must(t, m.Do(t.Context(), "warm-up", idle))
	}
	link.Stall()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	start := time.Now()
	var calls sync.WaitGroup
	for i := range 20 {
		calls.Go(func() {
			if err := m.Do(ctx, strconv.Itoa(i), idle); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v, want the context's error", err)
			}
		})
	}
	calls.Wait()
	if took := time.Since(start); took > driver.MaxReplyTimeout/2 {
		t.Errorf("the calls ended after %v", took)
	}
}

func TestFullPoolStopsNoCall(t *testing.T) {
	t.Parallel()
	store, _, client := linkedStore(t)
	const lease = 2 * time.Second
	locks := lock.NewManager(store, lock.WithWatchdogLease(lease))
	must(t, locks.Do(t.Context(), "long", func(ctx context.Context) error {
		defer redistest.FillPool(t, client)()
		time.Sleep(lease * 5 / 4)
		return errors.Join(context.Cause(ctx), locks.Do(t.Context(), "short", idle))
	}))
}

// It is too heavy to run beside tests of short leases.
func TestReleasesAndRenewalsOvertakeABurst(t *testing.T) {
	store, link, _ := linkedStore(t)
	claim := func(key string) driver.Claim { return store.Claim(driver.Request{Key: key, Lease: time.Minute}) }
	held := claim("held")
	_, err := held.Acquire(t.Context())
	must(t, err)

	// A list of this length is queued at once, and takes dozens of round trips.
	link.SetRoundTrip(60 * time.Millisecond)
	burst := make([]driver.Claim, 10_000)
	for i := range burst {
		burst[i] = claim(strconv.Itoa(i))
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	over, before := make(chan error, 1), link.Requests()
	go func() {
		_, err := store.AcquireAll(ctx, burst, nil)
		over <- err
	}()
	for link.Requests() == before {
		time.Sleep(time.Millisecond)
	}

	renewal := []driver.Renewal{{Claim: held, Lease: time.Minute}}
	store.Renew(t.Context(), renewal)
	must(t, errors.Join(renewal[0].Err, held.Release(t.Context())))
	cancel()
	if err := <-over; err == nil {
		t.Error("they waited for the whole burst")
	}
}

func TestListTakesTwoRoundTrips(t *testing.T) {
	t.Parallel()
	store, link, _ := linkedStore(t)
	locks, fewest := lock.NewManager(store), 100
	for range 5 {
		before := link.Requests()
		must(t, locks.Do(t.Context(), "a", idle, lock.AlsoKeys(strings.Split("bcdefghij", "")...)))
		fewest = min(fewest, link.Requests()-before)
	}
	if fewest != 2 {
		t.Errorf("%d round trips, want 2", fewest)
	}
}

// A waiter that starts on the notice alone has the short term of its place in the
// queue. One that has had to ask again has its whole lease.
func TestHandOffNeedsNoFurtherRoundTrip(t *testing.T) {
	t.Parallel()
	for _, mode := range []driver.Mode{driver.Write, driver.Read, driver.Permit} {
		t.Run(mode.String(), func(t *testing.T) {
			store, ctx := redisstore.New(loneRedis(t).Client(t), redisstore.WithPrefix(t.Name())), t.Context()
			for range 10 { // a heartbeat may come first
				holder := store.Claim(driver.Request{Key: "k", Lease: time.Minute})
				waiter := store.Claim(driver.Request{Key: "k", Lease: time.Minute, Mode: mode, Permits: 1})
				_, err := holder.Acquire(ctx)
				must(t, err)
				released := make(chan error)
				time.AfterFunc(100*time.Millisecond, func() { released <- holder.Release(ctx) })
				grant, err := waiter.Acquire(ctx)
				must(t, errors.Join(err, <-released, waiter.Release(ctx)))
				if grant.Length < time.Minute {
					return
				}
			}
			t.Error("every waiter asked again for a key that it had been handed")
		})
	}
}

// A recorder is a hook that prints the arguments of commands, as redisotel does.
type recorder struct {
	mu   sync.Mutex
	text strings.Builder
}

func (r *recorder) note(cmds ...redis.Cmder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, cmd := range cmds {
		fmt.Fprintf(&r.text, "%s %[2]v %[2]s\n", cmd.String(), cmd.Args())
	}
}

func (*recorder) DialHook(next redis.DialHook) redis.DialHook { return next }

func (r *recorder) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		r.note(cmd)
		return next(ctx, cmd)
	}
}

func (r *recorder) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		r.note(cmds...)
		return next(ctx, cmds)
	}
}

func TestRecordsStayOutOfTraces(t *testing.T) {
	t.Parallel()
	client, hook := loneRedis(t).Client(t), new(recorder)
	client.AddHook(hook)
	store := redisstore.New(client, redisstore.WithPrefix(rand.Text()+":"))
	const secret = "card-4242"
	next := driver.Record{Key: "pay:1", Revision: driver.Revision{Attempt: "a", State: driver.Succeeded}, Result: []byte(secret)}
	_, err := store.SwapRecord(t.Context(), driver.Revision{}, next, time.Minute)
	must(t, err)
	if seen := hook.text.String(); strings.Contains(seen, secret) || !strings.Contains(seen, "evalsha") {
		t.Errorf("the hook saw:\n%s", seen)
	}
	if stored, err := store.Record(t.Context(), "pay:1"); err != nil || string(stored.Result) != secret {
		t.Errorf("the record is %+v (%v)", stored, err)
	}
}
