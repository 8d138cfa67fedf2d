//go:build go1.26

package driver_test

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestRetry(t *testing.T) {
	for _, c := range []struct {
		name               string
		wait, tryTakes     time.Duration
		err                error
		minTries, maxTries int
		took               time.Duration
	}{
		{"success", time.Hour, 0, nil, 1, 1, 0},
		{"busy", time.Hour, 0, driver.ErrBusy, 1, 1, 0},
		{"refusal", time.Hour, 0, driver.Refuse("no"), 1, 1, 0},
		{"bad certificate", time.Hour, 0, errors.New("x509: expired"), 1, 1, 0},
		{"stale connections with no wait", 0, 0, io.EOF, 3, 3, 0},
		{"silence with no wait", 0, driver.DeadlineGrace, driver.ErrNoReply, 1, 1, driver.DeadlineGrace},
		{"silence in a long wait", time.Hour, driver.MaxReplyTimeout, driver.ErrNoReply, 2, 2, 2 * driver.MaxReplyTimeout},
		{"outage in a short wait", time.Second, 0, io.EOF, 10, 20, time.Second},
		{"outage in a long wait", time.Hour, 0, io.EOF, 10, 30, driver.RetryLimit},
		{"blips in a long wait", 55 * time.Second, 10 * time.Second, driver.Interrupted(io.EOF), 6, 6, time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, tries := time.Now(), 0
				err := driver.Retry(t.Context(), began.Add(c.wait), driver.RetryLimit, func() error {
					tries++
					time.Sleep(c.tryTakes)
					return c.err
				})
				took := time.Since(began).Truncate(10 * time.Millisecond)
				if !errors.Is(err, c.err) || tries < c.minTries || tries > c.maxTries || took != c.took {
					t.Errorf("got %v after %d tries and %v", err, tries, took)
				}
			})
		})
	}
}
