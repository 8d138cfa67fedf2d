package deployments

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/released"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestLastReleaseAndThisCodeExcludeEachOther(t *testing.T) {
	t.Parallel()
	program := released.Build(t, "testdata/counter")
	for name, server := range map[string]*testserver.Redis{
		"lone":                 testserver.StartRedis(t, testserver.RedisVolatile()),
		"evicting, replicated": testserver.StartReplicated(t, 1, volatileLRU).Primary,
	} {
		t.Run(name, func(t *testing.T) {
			needRedis7(t, server, "so did the last release")
			var out strings.Builder
			old := exec.CommandContext(t.Context(), program, server.Addr)
			old.Stdout, old.Stderr = &out, t.Output()
			input, err := old.StdinPipe()
			must(t, err)
			must(t, old.Start())

			p, client, ctx := newProcess(t, redistest.Lone(server)), server.Client(t), t.Context()
			number := func(name string) int {
				n, _ := client.Get(ctx, name).Int() // absent is zero
				return n
			}
			var inside atomic.Int64
			underPermit := func(context.Context) error {
				defer inside.Add(-1)
				holders, before := inside.Add(1), number("n")
				time.Sleep(time.Millisecond)
				if holders > 2 || number("n") != before {
					return fmt.Errorf("a writer ran beside a permit, or %d calls had one of 2", holders)
				}
				return nil
			}
			added := 0
			for ; added < 100 || added < 2000 && number("released") < 100; added++ {
				must(t, p.Do(ctx, "counter", func(ctx context.Context) error {
					n := number("n")
					time.Sleep(time.Millisecond)
					return client.Set(ctx, "n", n+1, 0).Err()
				}, lock.Wait(patience)))
				must(t, p.Do(ctx, "counter", func(context.Context) error {
					before := number("n")
					time.Sleep(time.Millisecond)
					if number("n") != before {
						return errors.New("a writer ran beside a reader")
					}
					return nil
				}, lock.Shared(), lock.Wait(patience)))
				if added%20 == 0 { // seldom, since the last release leaves them to find a free permit by themselves
					done := make(chan error)
					for range 5 {
						go func() { done <- p.Do(ctx, "counter", underPermit, lock.Permits(2), lock.Wait(patience)) }()
					}
					must(t, errors.Join(<-done, <-done, <-done, <-done, <-done))
				}
			}
			must(t, errors.Join(input.Close(), old.Wait()))
			theirs, err := strconv.Atoi(out.String())
			if err != nil || theirs < 100 || number("n") != added+theirs {
				t.Errorf("the two added %d and %q, and the number is %d", added, &out, number("n"))
			}
		})
	}
}

// Its scripts take an evicted key for free, and hand it to whoever waits.
func TestLastReleaseCannotHandOverAnEvictedKey(t *testing.T) {
	t.Parallel()
	program := released.Build(t, "testdata/counter")
	for _, mode := range []lock.Mode{lock.Write, lock.Permit} {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			server := testserver.StartRedis(t, volatileLRU)
			needRedis7(t, server, "so did the last release")
			d := redistest.Lone(server)
			a, b := newProcess(t, d), newProcess(t, d)
			var holds []*lock.Hold
			for i := 0; i == 0 || mode == lock.Permit && i < permits; i++ {
				hold, err := a.acquire("counter", mode)
				must(t, err)
				holds = append(holds, hold)
			}
			evictAll(t, d)
			entered := make(chan error, 1)
			go func() {
				_, err := b.acquire("counter", mode)
				entered <- err
			}()
			b.awaitWaiter("counter")

			old := exec.CommandContext(t.Context(), program, server.Addr)
			input, err := old.StdinPipe()
			must(t, err)
			must(t, old.Start())
			eventually(t, func() error { return server.Client(t).Get(t.Context(), "released").Err() })
			must(t, errors.Join(input.Close(), old.Wait()))
			if len(entered) > 0 {
				t.Fatalf("a waiter got the key beside its holders (%v)", <-entered)
			}
			must(t, release(holds[0]))
			must(t, <-entered)
		})
	}
}
