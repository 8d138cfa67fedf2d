//go:build go1.26

package zkstore

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestLaterRepliesDoNotKeepALostRequestWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &session{store: &Store{monitor: driver.NewMonitor(func(context.Context) error { return nil })}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		go func() {
			for driver.Sleep(ctx, 100*time.Millisecond) == nil {
				s.answers.Add(1)
			}
		}()
		c := caller{session: s, deadline: time.Now()}
		if err := c.await(ctx, s.lastPlace(), make(chan struct{})); !errors.Is(err, driver.ErrNoReply) {
			t.Errorf("got %v", err)
		}
	})
}
