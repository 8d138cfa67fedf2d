package workload

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

// A Soak takes keys that it has never taken before.
type Soak struct {
	service *lockedService
	next    atomic.Int64
	taken   atomic.Int64
	failed  atomic.Int64
}

// A Sample is the state of a soaking process.
type Sample struct {
	Keys       int64 // distinct keys whose bodies have run
	Failures   int64 // calls that failed
	Heap       int64 // live bytes
	Goroutines int64
}

// StartSoak starts callers that take a new key at every config.KeyEvery, or as
// fast as they can if that is slower.
func StartSoak(locks *lock.Manager, config Config) *Soak {
	s := &Soak{service: newLockedService(new(service), locks)}
	start := time.Now()
	for range 3 * config.Target.crowd() {
		go func() {
			for {
				key := s.next.Add(1)
				// Callers wake together, which costs less than a timer for each key.
				time.Sleep(time.Until(start.Add((time.Duration(key) * config.KeyEvery).Truncate(20 * time.Millisecond))))
				switch err := s.take(key); {
				case err == nil:
					s.taken.Add(1)
				case errors.Is(err, lock.ErrClosed):
					return
				default:
					s.failed.Add(1)
				}
			}
		}()
	}
	return s
}

// take uses key in one of the ways that make a manager or a store allocate.
func (s *Soak) take(key int64) error {
	ctx := context.Background()
	j := job{keys: []int64{key}, wait: 10 * time.Second, body: func(context.Context) error { return nil }}
	switch key % 16 {
	case 0, 1:
		return s.service.Read(ctx, j)
	case 2:
		j.keys = append(j.keys, -key)
		return s.service.WriteAll(ctx, j)
	case 3:
		inner := j
		j.body = func(ctx context.Context) error { return s.service.Write(ctx, inner) }
	case 4:
		_, err := s.service.Note(ctx, j)
		return err
	case 5:
		return s.contend(ctx, j)
	}
	return s.service.Write(ctx, j)
}

// contend has a writer and a reader wait behind the holder, and one caller give up.
func (s *Soak) contend(ctx context.Context, j job) error {
	var waiters sync.WaitGroup
	var writeErr, readErr error
	holder := j
	holder.body = func(context.Context) error {
		waiters.Go(func() { writeErr = s.service.Write(ctx, j) })
		waiters.Go(func() { readErr = s.service.Read(ctx, j) })
		hasty := j
		hasty.wait = time.Millisecond
		if err := s.service.Write(ctx, hasty); !errors.Is(err, lock.ErrBusy) {
			return errors.Join(errors.New("a held key was not busy"), err)
		}
		return nil
	}
	err := s.service.Write(ctx, holder)
	waiters.Wait()
	return errors.Join(err, writeErr, readErr)
}

// Sample collects the garbage and measures what is left.
func (s *Soak) Sample() Sample {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return Sample{s.taken.Load(), s.failed.Load(), int64(memory.HeapAlloc), int64(runtime.NumGoroutine())}
}
