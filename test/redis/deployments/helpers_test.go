package deployments

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

const (
	key = "order:1001"

	permits = 2 // of every key that is taken in that mode

	// patience is how long a test waits for what must happen. It is below the
	// default lease, so a key that is free by then has not merely expired.
	patience = 20 * time.Second

	// slack is added to upper bounds on time, for a busy machine.
	slack = time.Second
)

func TestMain(m *testing.M) {
	logging.Disable() // go-redis reports every connection that the tests break
	net.DefaultResolver = twoAddresses
	testserver.Main(m)
}

// A process is a manager with a client of its own.
type process struct {
	*lock.Manager
	t     *testing.T
	store *redisstore.Store
}

func newProcess(t *testing.T, d redistest.Deployment, options ...redisstore.Option) *process {
	return processOn(t, redisstore.New(d.Client(t, nil), options...), 30*time.Second)
}

func processOn(t *testing.T, store *redisstore.Store, lease time.Duration) *process {
	manager := lock.NewManager(store, lock.WithWatchdogLease(lease), lock.WithLogger(slog.New(slog.DiscardHandler)))
	return &process{manager, t, store}
}

func (p *process) acquire(key string, mode lock.Mode) (*lock.Hold, error) {
	hold, err := p.Acquire(p.t.Context(), lock.Call{Name: "test", Key: key, Mode: mode, Permits: permits, Wait: patience, Lease: lock.Watchdog})
	if err == nil {
		p.t.Cleanup(func() { hold.Release(nil) })
	}
	return hold, err
}

func (p *process) hold(key string) *lock.Hold {
	p.t.Helper()
	hold, err := p.acquire(key, lock.Write)
	must(p.t, err)
	return hold
}

// queue has a call wait for key in Redis, and returns the way to its hold.
func (p *process) queue(key string) (entered func() *lock.Hold) {
	p.t.Helper()
	var hold *lock.Hold
	done := make(chan error, 1)
	go func() {
		var err error
		hold, err = p.acquire(key, lock.Write)
		done <- err
	}()
	p.awaitWaiter(key)
	return func() *lock.Hold {
		p.t.Helper()
		must(p.t, <-done)
		return hold
	}
}

func (p *process) awaitWaiter(key string) {
	p.t.Helper()
	eventually(p.t, func() error {
		state, err := p.store.Lock(p.t.Context(), key)
		if err == nil && state.Waiters == 0 {
			err = fmt.Errorf("nobody waits for %q", key)
		}
		return err
	})
}

// try asks for key with a short wait, which leaves a busy machine time to answer.
func (p *process) try(key string) error {
	ran := false
	err := p.Do(p.t.Context(), key, func(context.Context) error { ran = true; return nil }, lock.Wait(slack))
	if ran && err != nil {
		p.t.Errorf("the body ran in a call that returned %v", err)
	}
	return err
}

func release(hold *lock.Hold) (err error) {
	hold.Release(&err)
	return err
}

func token(hold *lock.Hold) int64 {
	token, _ := lock.FencingToken(hold.Context())
	return token
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// want checks the kind of an error, and that its text has the words.
func want(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error does not mention %q: %v", word, err)
		}
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", patience, err)
		}
	}
}

func wantNothingLeft(t *testing.T, d redistest.Deployment) {
	t.Helper()
	eventually(t, func() error {
		left, err := d.Leftovers(t.Context(), "lock:")
		if len(left) > 0 {
			return fmt.Errorf("left in Redis: %q", left)
		}
		return err
	})
}

// wantPromptHandOver checks that waiters are woken, or poll quickly. The slow
// poll behind both is not this fast three times running.
func wantPromptHandOver(t *testing.T, a, b *process, key string) {
	t.Helper()
	eventually(t, func() error {
		for range 3 {
			hold := a.hold(key)
			entered := b.queue(key)
			must(t, release(hold))
			start := time.Now()
			hold = entered()
			took := time.Since(start)
			must(t, release(hold))
			if took > 100*time.Millisecond {
				return fmt.Errorf("a waiter entered after %v", took)
			}
		}
		return nil
	})
}

// do sends a command to one server.
func do(t *testing.T, server *testserver.Redis, args ...any) any {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: patience})
	defer client.Close()
	answer, err := client.Do(context.Background(), args...).Result()
	if err != nil {
		t.Fatalf("%v: %v", args, err)
	}
	return answer
}

func needRedis7(t *testing.T, server *testserver.Redis, why string) {
	t.Helper()
	if strings.HasPrefix(field(do(t, server, "INFO", "server"), "redis_version"), "6.") {
		t.Skip("needs Redis 7: ", why)
	}
}

// field reads a line "name:value" of what INFO or CLUSTER INFO says.
func field(info any, name string) string {
	_, rest, _ := strings.Cut(fmt.Sprint(info), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}
