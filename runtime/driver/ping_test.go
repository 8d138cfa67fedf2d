//go:build go1.26

package driver_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestQuorumIsDownOnlyIfEachServerIs(t *testing.T) {
	errUnclear := errors.New("too many connections")
	servers := map[string]func(context.Context) error{
		"far":        pingAfter(time.Second, nil),
		"closed":     pingAfter(0, driver.Down(errClosedPort)),
		"silent":     pingAfter(time.Hour, nil),
		"unclear":    pingAfter(0, errUnclear),
		"no sockets": pingAfter(0, driver.Down(syscall.EMFILE)),
	}
	for _, other := range slices.Sorted(maps.Keys(servers)) {
		synctest.Test(t, func(t *testing.T) {
			m := driver.NewMonitor(func(ctx context.Context) error {
				return driver.PingAll(ctx, []string{"closed", "silent", other}, func(ctx context.Context, addr string) error {
					return servers[addr](ctx)
				})
			})
			err := m.Check(t.Context())
			if want := other == "closed" || other == "silent"; errors.Is(err, driver.ErrDown) != want {
				t.Errorf("with a third server that is %q: got %v, want down = %v", other, err, want)
			}
		})
	}
}
