package deployments

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

var hotKeys = []string{"a", "b", "c", "d", "e", "f"}

// A forced failover is the hard kind: the old primary lives on and takes writes.
func TestForcedFailoversUnderLoad(t *testing.T) {
	t.Parallel()
	t.Run("one replica", func(t *testing.T) { forceFailovers(t, 1, 10) })
	t.Run("two replicas", func(t *testing.T) { forceFailovers(t, 2, 10) })
}

func forceFailovers(t *testing.T, replicas, failovers int) {
	t.Parallel()
	s := testserver.StartSentinel(t, replicas, time.Minute)
	d := redistest.Sentinel(s)
	across := newProcess(t, d).hold("held throughout")
	rival := newProcess(t, d)
	tr := startTraffic(t, d, hotKeys, lock.ErrUnavailable, lock.ErrLost)

	primary := s.Primary
	for range failovers {
		old := primary
		forceFailover(t, s, old)
		primary = awaitNewPrimary(t, s, old)
		time.Sleep(200 * time.Millisecond)
		do(t, old, "REPLICAOF", "127.0.0.1", primary.Port) // the sentinels would take seconds more
		primary.AwaitReplicas(t, replicas)
		tr.awaitProgress()
	}
	tr.stop()

	want(t, rival.try("held throughout"), lock.ErrBusy)
	must(t, release(across))
	wantNothingLeft(t, d)
}

// forceFailover asks until it has happened. A sentinel refuses while it doubts
// the replicas, and gives up if one is slow.
func forceFailover(t *testing.T, s *testserver.Sentinel, old *testserver.Redis) {
	t.Helper()
	sentinel := redis.NewSentinelClient(&redis.Options{Addr: s.Sentinels[0].Addr, MaxRetries: -1})
	defer sentinel.Close()
	eventually(t, func() error {
		state, err := sentinel.Master(t.Context(), s.MasterName).Result()
		switch {
		case err != nil:
		case strings.Contains(state["flags"], "failover_in_progress"):
		case state["port"] != strconv.Itoa(old.Port):
			return nil
		default:
			err = sentinel.Failover(t.Context(), s.MasterName).Err()
		}
		return errors.Join(fmt.Errorf("no failover: %v", state), err)
	})
}

func TestPrimaryFailsUnderLoad(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		begin, end func(*testserver.Server, testing.TB)
	}{
		"crash":  {(*testserver.Server).Kill, (*testserver.Server).Restart},
		"freeze": {(*testserver.Server).Pause, (*testserver.Server).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testserver.StartSentinel(t, 2, 2*time.Second)
			d := redistest.Sentinel(s)
			across := newProcess(t, d).hold("held throughout")
			tr := startTraffic(t, d, hotKeys, lock.ErrUnavailable, lock.ErrLost)

			fault.begin(s.Primary.Server, t)
			primary := awaitNewPrimary(t, s, s.Primary)
			tr.awaitProgress()
			fault.end(s.Primary.Server, t) // it comes back as a primary
			primary.AwaitReplicas(t, 2)
			tr.awaitProgress()
			tr.stop()

			rivalErr := newProcess(t, d).Do(t.Context(), "held throughout", func(context.Context) error {
				if across.Context().Err() == nil {
					t.Error("safety violation: the key has two live holders")
				}
				return nil
			}, lock.Wait(slack))
			must(t, release(across)) // first, since it says why a hold was lost
			want(t, rivalErr, lock.ErrBusy)
			wantNothingLeft(t, d)
		})
	}
}

// awaitNewPrimary waits until all sentinels name the same one, other than old.
func awaitNewPrimary(t *testing.T, s *testserver.Sentinel, old *testserver.Redis) (primary *testserver.Redis) {
	t.Helper()
	eventually(t, func() error {
		time.Sleep(40 * time.Millisecond)
		var named []string
		for _, sentinel := range s.Sentinels {
			addr := do(t, sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", s.MasterName).([]any)
			named = append(named, fmt.Sprint(addr[0], ":", addr[1]))
		}
		for _, primary = range s.Nodes() {
			if primary != old && slices.Equal(slices.Compact(slices.Clone(named)), []string{primary.Addr}) {
				return nil
			}
		}
		return fmt.Errorf("to replace %s the sentinels name %v", old.Addr, named)
	})
	return primary
}
