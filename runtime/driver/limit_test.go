//go:build go1.26

package driver_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestWithDeadline(t *testing.T) {
	const wait, queued = time.Second, time.Minute
	hang := func(ctx context.Context, _ *driver.Monitor) error { <-ctx.Done(); return ctx.Err() }
	awaitSilence := func(ctx context.Context, m *driver.Monitor) error {
		_, err := driver.Await(ctx, m, time.Time{}, nil, make(chan int))
		return err
	}
	awaitQueue := func(ctx context.Context, m *driver.Monitor) error {
		moves := progressFunc(func() uint64 { return uint64(time.Now().UnixNano()) })
		_, err := driver.Await(ctx, m, time.Time{}, moves, time.After(queued))
		return err
	}
	type step = func(context.Context, *driver.Monitor) error
	for name, c := range map[string]struct {
		steps []step
		want  error
		takes time.Duration
	}{
		"hangs outside Await": {[]step{hang}, driver.ErrNoReply, wait + driver.DeadlineGrace},
		"silent server":       {[]step{awaitSilence}, driver.ErrNoReply, wait + driver.DeadlineGrace},
		"queue that moves":    {[]step{awaitQueue}, nil, queued},
		"hangs after Await":   {[]step{awaitQueue, hang}, driver.ErrNoReply, queued + driver.DeadlineGrace},
	} {
		synctest.Test(t, func(t *testing.T) {
			m, began := driver.NewMonitor(pingAfter(0, nil)), time.Now()
			err := driver.WithDeadline(t.Context(), began.Add(wait), func(ctx context.Context) error {
				for _, step := range c.steps {
					if err := step(ctx, m); err != nil {
						return err
					}
				}
				return nil
			})
			if took := time.Since(began); !errors.Is(err, c.want) || took != c.takes {
				t.Errorf("%s: got %v after %v, want %v after %v", name, err, took, c.want, c.takes)
			}
		})
	}
}
