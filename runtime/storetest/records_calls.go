//go:build go1.26

package storetest

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/idempotency/protobuf"
	"github.com/lockgen/lockgen/runtime/lock"
)

// process returns a manager that stands for one instance of a service.
func (c recordsCase) process(opts ...lock.Option) *lock.Manager {
	opts = append(opts, lock.WithRecords(c.records), lock.WithLogger(slog.New(slog.DiscardHandler)))
	m := lock.NewManager(c.locks, opts...)
	c.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		c.must(m.Shutdown(ctx))
	})
	return m
}

func (c recordsCase) call(key string, results ...any) idempotency.Call {
	return idempotency.Call{
		Lock:     lock.Call{Name: "Orders.Pay", Key: c.prefix + "order", Wait: time.Minute, Lease: lock.Watchdog},
		Key:      c.prefix + key,
		Keep:     time.Hour,
		Results:  results,
		Messages: protobuf.Messages{},
	}
}

// first runs a call that must succeed, and whose body must run.
func (c recordsCase) first(call idempotency.Call, body func()) {
	c.Helper()
	ran := false
	c.must(idempotency.Do(c.Context(), c.process(), call, func(context.Context) error {
		ran = true
		body()
		return nil
	}))
	if !ran {
		c.Fatal("the body did not run")
	}
}

// repeat runs a call whose body must not run, in a new process.
func (c recordsCase) repeat(call idempotency.Call, want error) {
	c.Helper()
	err := idempotency.Do(c.Context(), c.process(), call, func(context.Context) error {
		c.Error("safety violation: the body ran again")
		return nil
	})
	if !errors.Is(err, want) {
		c.Fatalf("got error %v, want %v", err, want)
	}
}

func (c recordsCase) wantOneRun(runs int32) {
	c.Helper()
	switch {
	case runs == 0:
		c.Error("the body never ran")
	case runs > 1:
		c.Errorf("safety violation: the body ran %d times", runs)
	}
}

func (c recordsCase) replays(key, want string) {
	c.Helper()
	var got string
	c.repeat(c.call(key, &got), nil)
	if got != want {
		c.Errorf("%s replays %q, want %q", key, got, want)
	}
}

func (c recordsCase) methodsReplayTheirOwnResults() {
	var result string
	c.first(c.call("pay:1", &result), func() { result = "paid" })
	c.first(c.call("refund:1", &result), func() { result = "refunded" })
	c.replays("pay:1", "paid")
	c.replays("refund:1", "refunded")

	other := c.call("pay:1", &result)
	other.Same = []any{100}
	c.repeat(other, lock.ErrKeyReused)
}

func (c recordsCase) unusableKeysAreRefused() {
	for _, key := range []string{"", "", strings.Repeat("k", driver.MaxKeyLen+1), "lockgen:ticket:1"} {
		call := c.call("")
		call.Key = key
		c.repeat(call, lock.ErrBadKey)
	}
	longest := c.call(strings.Repeat("k", driver.MaxKeyLen-len(c.prefix)))
	longest.Lock.Key = ""
	c.first(longest, func() {})
	c.repeat(longest, nil)
}

func (c recordsCase) bodyChangesItsArgument() {
	type order struct{ Ref string }
	create := func(o *order) idempotency.Call {
		call := c.call("create:" + o.Ref)
		call.Lock.Key = c.prefix + o.Ref
		call.Same, call.Arguments = []any{o}, []any{o}
		return call
	}
	original, retry := &order{"draft"}, &order{"draft"}
	c.first(create(original), func() { original.Ref = "final" })
	c.repeat(create(retry), nil)
	if *retry != *original {
		c.Errorf("the replay left %v in the argument, want %v", retry, original)
	}
	c.must(c.process().Do(c.Context(), c.prefix+"draft", func(context.Context) error { return nil }))
}

func (c recordsCase) duplicatesWaitOutALongBody() {
	const lease = 2 * time.Second
	var runs atomic.Int32
	var all sync.WaitGroup
	for i := range 8 {
		m := c.process(lock.WithWatchdogLease(lease))
		all.Go(func() {
			time.Sleep(time.Duration(i/4) * lease * 3 / 2)
			var result string
			call := c.call("pay", &result)
			switch i % 4 { // the lock of a duplicate need not exclude the first call's
			case 1:
				call.Lock.Key = ""
			case 2:
				call.Lock.Mode = lock.Read
			case 3:
				call.Lock.Key += "-other"
			}
			err := idempotency.Do(c.Context(), m, call, func(context.Context) error {
				runs.Add(1)
				time.Sleep(3 * lease)
				result = "paid"
				return nil
			})
			if err != nil || result != "paid" {
				c.Errorf("call %d returned %q and %v", i, result, err)
			}
		})
	}
	all.Wait()
	c.wantOneRun(runs.Load())
}

func (c recordsCase) duplicatesThatFoundNoRecord() {
	const duplicates = 4
	var runs atomic.Int32
	var all sync.WaitGroup
	m, call := c.process(), c.call("pay")
	// While the key is held, each duplicate finds no record and then waits for the key.
	c.must(m.Do(c.Context(), call.Lock.Key, func(ctx context.Context) error {
		for range duplicates {
			all.Go(func() {
				if err := idempotency.Do(c.Context(), m, call, func(context.Context) error { runs.Add(1); return nil }); err != nil {
					c.Error(err)
				}
			})
		}
		for len(m.Snapshot()) <= duplicates && !c.Failed() && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	}))
	all.Wait()
	c.wantOneRun(runs.Load())
}

// neverRenews is the store of a process whose watchdog is paused.
type neverRenews struct{ driver.Store }

// Claim asks for a lease that ends by itself, also in a store with sessions.
func (s neverRenews) Claim(req driver.Request) driver.Claim {
	req.Fixed = true
	return s.Store.Claim(req)
}

func (neverRenews) Renew(_ context.Context, renewals []driver.Renewal) {
	for i := range renewals {
		renewals[i].Err = errors.New("the process is paused")
	}
}

func (c recordsCase) pausedHolderCannotOverwrite() {
	var stale, newer string
	paused, rerun := c.call("pay", &stale), c.call("pay", &newer)
	rerun.Rerun = true
	asleep := c
	asleep.locks = neverRenews{c.locks}
	err := idempotency.Do(c.Context(), asleep.process(lock.WithWatchdogLease(3*time.Second)), paused, func(context.Context) error {
		c.first(rerun, func() { newer = "newer" }) // once the lease has run out
		stale = "stale"
		return nil
	})
	if !errors.Is(err, lock.ErrLost) || stale != "stale" {
		c.Errorf("the paused call returned %q and %v, want its own result and ErrLost", stale, err)
	}
	c.replays("pay", "newer")
}

func (c recordsCase) awkwardResultsReplayEqual() {
	type result struct {
		Big        int64
		At         time.Time
		Nil, Empty []string
		Pointer    *int
		Hidden     string `json:"-"`
		private    uint64
	}
	at := time.Date(2026, 3, 1, 12, 0, 0, 123456789, time.FixedZone("IST", 19800))
	want := result{Big: 1<<53 + 1, At: at, Empty: []string{}, Hidden: "\xff\x00", private: math.MaxUint64}
	var got result
	var wantMessage, gotMessage *structpb.Value
	c.first(c.call("pay", &want, &wantMessage), func() { wantMessage = structpb.NewBoolValue(false) })
	c.repeat(c.call("pay", &got, &gotMessage), nil)
	if !reflect.DeepEqual(got, want) || !proto.Equal(gotMessage, wantMessage) {
		c.Errorf("replayed %+v and %v, want %+v and %v", got, gotMessage, want, wantMessage)
	}
}

func (c recordsCase) requestTypeGainsAField() {
	type before struct{ Cents int }
	type after struct {
		Coupon string
		Cents  int
	}
	call := c.call("pay")
	call.Same = []any{&before{Cents: 5}}
	c.first(call, func() {})
	call.Same = []any{&after{Cents: 5}}
	c.repeat(call, nil)
	call.Same = []any{&after{Cents: 5, Coupon: "half"}}
	c.repeat(call, lock.ErrKeyReused)
}

func (c recordsCase) timeoutLeavesOutcomeUnknown() {
	var result string
	call := c.call("pay", &result)
	call.Keep = time.Millisecond
	err := idempotency.Do(c.Context(), c.process(), call, func(ctx context.Context) error {
		charge, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		<-charge.Done()
		return charge.Err()
	})
	if !errors.Is(err, context.DeadlineExceeded) {
		c.Fatalf("got %v, want the body's error", err)
	}
	time.Sleep(50 * call.Keep) // an unknown outcome must not expire with Keep
	c.repeat(call, lock.ErrOutcomeUnknown)
	record, err := idempotency.Lookup(c.Context(), c.process(), call.Key)
	c.must(err)
	c.must(idempotency.Resolve(c.Context(), c.process(), call.Key, record.Attempt, idempotency.Done("paid")))
	c.replays("pay", "paid")
}

func (c recordsCase) oversizedResultIsNotRunAgain() {
	var result []byte
	c.first(c.call("export", &result), func() { result = make([]byte, driver.MaxResultLen) })
	if len(result) == 0 {
		c.Error("the first caller did not get its result")
	}
	c.repeat(c.call("export", &result), lock.ErrNoResult)
}

func (c recordsCase) ticketServesOneOfManyRequests() {
	ticket, err := idempotency.Issue(c.Context(), c.process(), time.Hour)
	c.must(err)
	var runs atomic.Int32
	var all sync.WaitGroup
	for i := range 8 {
		m, call := c.process(), c.call("")
		call.Lock.Key += strings.Repeat("+", i)
		call.Key, call.NeedsTicket, call.Ticket = "", true, ticket
		all.Go(func() {
			err := idempotency.Do(c.Context(), m, call, func(context.Context) error {
				runs.Add(1)
				return nil
			})
			if err != nil && !errors.Is(err, lock.ErrBadTicket) {
				c.Error(err)
			}
		})
	}
	all.Wait()
	c.wantOneRun(runs.Load())
}
