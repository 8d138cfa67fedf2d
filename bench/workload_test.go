package bench

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

type workload struct {
	name, about        string
	instances, callers int // callers per instance
	hot                bool
	body               time.Duration
	rtt                time.Duration
}

var (
	workloadA  = workload{"A", "one caller, free key", 1, 1, false, 0, 0}
	workloadB  = workload{"B", "256 callers, distinct keys", 1, 256, false, 0, 0}
	workloadC0 = workload{"C0", "one key, 4 instances of 16 callers, empty body", 4, 16, true, 0, 0}
	workloadC1 = workload{"C1", "as C0, with a 1 ms body and 1 ms RTT", 4, 16, true, time.Millisecond, time.Millisecond}
	workloadD  = workload{"D", "one key, 8 instances of 1 caller, 1 ms body, 1 ms RTT", 8, 1, true, time.Millisecond, time.Millisecond}
)

// A result has the figures of one run. Times are in microseconds.
type result struct {
	PerSecond  float64
	CallP50    float64
	WaitP99    float64
	HandOff    float64 // mean time from the end of one body to the start of the next
	LeastShare float64 // the calls of the least lucky caller, over the mean
	Allocs     float64
	RoundTrips float64
	Faults     int64 // bodies that overlapped, or whose token did not rise
}

// A resource is what a key protects.
type resource struct {
	inside    atomic.Int32
	lastToken atomic.Int64
	leftAt    atomic.Int64
	idle      atomic.Int64
	faults    atomic.Int64
}

type caller struct {
	id       string
	resource *resource
	waits    []time.Duration
	calls    []time.Duration // of those that began their body in time
}

func (w workload) run(tb testing.TB, open opener, addr string, d time.Duration) result {
	var instances []instance
	for range w.instances {
		in := open(tb, addr)
		defer in.close()
		instances = append(instances, in)
	}
	w.drive(tb, instances, d/10) // connects, and loads scripts
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	callers := w.drive(tb, instances, d)
	runtime.ReadMemStats(&after)

	var r result
	var waits, calls []time.Duration
	least := len(callers[0].calls)
	for i, c := range callers {
		waits, calls, least = append(waits, c.waits...), append(calls, c.calls...), min(least, len(c.calls))
		if i == 0 || !w.hot {
			r.Faults += c.resource.faults.Load()
		}
	}
	n := float64(len(calls))
	r.PerSecond = n / d.Seconds()
	r.CallP50, r.WaitP99 = percentile(calls, 50), percentile(waits, 99)
	r.HandOff = micros(time.Duration(callers[0].resource.idle.Load())) / n
	r.LeastShare = float64(least*len(callers)) / n
	r.Allocs = float64(after.Mallocs-before.Mallocs) / float64(len(waits))
	return r
}

// drive has every caller call in a loop for d. Calls that are waiting by then
// still finish, so that a caller which starved counts in the tail.
func (w workload) drive(tb testing.TB, instances []instance, d time.Duration) []*caller {
	var callers []*caller
	var running sync.WaitGroup
	shared, began := new(resource), time.Now()
	for _, in := range instances {
		for range w.callers {
			c := &caller{id: "hot", resource: shared}
			if !w.hot {
				c.id, c.resource = strconv.Itoa(len(callers)), new(resource)
			}
			callers = append(callers, c)
			running.Go(func() { c.loop(tb, in, w.body, began, d) })
		}
	}
	running.Wait()
	return callers
}

const stuckAfter = 5 * time.Second

func (c *caller) loop(tb testing.TB, in instance, work time.Duration, began time.Time, d time.Duration) {
	// The deadline is for a lock that never wakes its waiter.
	ctx, cancel := context.WithTimeout(context.Background(), d+stuckAfter)
	defer cancel()
	clock := newSleeper(tb)
	defer clock.close()

	var entered time.Duration
	body := func(ctx context.Context) {
		r := c.resource
		entered = time.Since(began)
		if r.inside.Add(1) != 1 {
			r.faults.Add(1)
		}
		if token, ok := lock.FencingToken(ctx); ok && r.lastToken.Swap(token) >= token {
			r.faults.Add(1)
		}
		if entered < d {
			r.idle.Add(int64(entered) - r.leftAt.Load())
		}
		clock.sleep(work)
		r.leftAt.Store(int64(time.Since(began)))
		r.inside.Add(-1)
	}
	for asked := time.Since(began); asked < d; {
		if err := in.run(ctx, c.id, body); ctx.Err() != nil {
			c.waits = append(c.waits, time.Since(began)-asked)
			return
		} else if err != nil {
			tb.Error(err)
			return
		}
		returned := time.Since(began)
		c.waits = append(c.waits, entered-asked)
		if entered < d {
			c.calls = append(c.calls, returned-asked)
		}
		asked = returned
	}
}

func percentile(sample []time.Duration, p int) float64 {
	if len(sample) == 0 {
		return 0
	}
	slices.Sort(sample)
	return micros(sample[(len(sample)-1)*p/100])
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
