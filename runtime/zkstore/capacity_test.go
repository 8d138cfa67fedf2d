//go:build go1.26

package zkstore

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestFullSessionsRefuseUntilAKeyIsGone(t *testing.T) {
	s, err := Connect([]string{"unused"}, WithRoot("/"+strings.Repeat("r", maxRootLen-1)),
		WithDialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	var batch []*claim
	reserve := func() error {
		var claims []*claim
		for range maxTakes {
			claims = append(claims, s.Claim(driver.Request{Key: strings.Repeat("%", driver.MaxKeyLen), Mode: driver.Permit, Permits: driver.MaxPermits}).(*claim))
		}
		err := s.reserve(claims)
		if err == nil {
			batch = claims
		}
		return err
	}
	for i := 0; err == nil && i < 1000; i++ {
		err = reserve()
	}
	if !errors.Is(err, driver.ErrRefused) || len(s.sessions) != maxSessions {
		t.Fatalf("with %d sessions, got %v, want a refusal", len(s.sessions), err)
	}
	for _, each := range s.sessions {
		if each.pathBytes > 650<<10 {
			t.Errorf("a session has %d bytes of paths", each.pathBytes)
		}
	}
	for _, c := range batch {
		c.forgetNode()
	}
	if err := reserve(); err != nil {
		t.Errorf("after some nodes were removed: %v", err)
	}
}

func TestSlotsGoInOrderUntilTheServerIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Store{monitor: driver.NewMonitor(func(context.Context) error { return nil }), slots: make(chan struct{}, 1)}
		const calls = 20
		served, failed := make(chan int), make(chan error)
		for i := range calls + 1 {
			go func() {
				if err := s.takeSlot(t.Context(), time.Now()); err != nil {
					failed <- err
					return
				}
				served <- i
			}()
			time.Sleep(10 * time.Millisecond)
		}
		for want := range calls {
			time.Sleep(130 * time.Millisecond)
			s.monitor.Answered()
			s.slots <- struct{}{}
			if got := <-served; got != want {
				t.Errorf("slot %d went to call %d", want, got)
			}
		}
		if err := <-failed; !errors.Is(err, driver.ErrNoReply) {
			t.Errorf("the last call got %v, want no reply", err)
		}
	})
}
