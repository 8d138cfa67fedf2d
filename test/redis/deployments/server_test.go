package deployments

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestScriptFlush(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) redistest.Deployment{
		"lone": func(t *testing.T) redistest.Deployment { return redistest.Lone(testserver.StartRedis(t)) },
		"replicated": func(t *testing.T) redistest.Deployment {
			return redistest.Lone(testserver.StartReplicated(t, 1).Primary)
		},
		"cluster": func(t *testing.T) redistest.Deployment { return redistest.Cluster(testserver.StartCluster(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t)
			const lease = 2 * time.Second
			hold := processOn(t, redisstore.New(d.Client(t, nil)), lease).hold(key)
			tr := startTraffic(t, d, hotKeys) // no call may fail
			for end := time.Now().Add(lease * 5 / 4); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
				for _, node := range d.Nodes {
					do(t, node, "SCRIPT", "FLUSH")
				}
			}
			tr.awaitProgress()
			must(t, release(hold))
		})
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisTLS())
	d := redistest.Lone(server)
	d.Options.Addrs, d.Options.TLSConfig = []string{server.TLSAddr}, server.TLS
	wantPromptHandOver(t, newProcess(t, d), newProcess(t, d), key)

	d.Options.TLSConfig = server.TLS.Clone()
	d.Options.TLSConfig.RootCAs = nil
	_, err := newProcess(t, d).acquire(key, lock.Write)
	want(t, err, lock.ErrRefused, "certificate")
}

func TestEvictionSettingIsFollowed(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	p := newProcess(t, redistest.Lone(server))
	running := p.hold("running")

	do(t, server, "CONFIG", "SET", "maxmemory", "100mb")
	do(t, server, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	eventually(t, func() error {
		if !errors.Is(p.try(key), lock.ErrRefused) {
			return errors.New("the server still grants")
		}
		return nil
	})
	must(t, release(running))
	do(t, server, "CONFIG", "SET", "maxmemory-policy", "noeviction")
	eventually(t, func() error { return p.try(key) })
}

func TestFullServerKeepsAndFreesLocks(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	d := redistest.Lone(server)
	const lease = 2 * time.Second
	p := processOn(t, redisstore.New(d.Client(t, nil)), lease)
	hold := p.hold(key)

	do(t, server, "CONFIG", "SET", "maxmemory", "1")
	want(t, p.try("another key"), lock.ErrUnavailable, "OOM")
	time.Sleep(lease / 2)
	must(t, context.Cause(hold.Context()))
	must(t, release(hold))
	if left := do(t, server, "EXISTS", "lock:"+key); left != int64(0) {
		t.Error("the key was not released")
	}
}

func TestWaitersPollWithoutPubSub(t *testing.T) {
	t.Parallel()
	for name, config := range map[string][]string{
		"no commands": {`rename-command SUBSCRIBE ""`, `rename-command PUBLISH ""`},
		"no channels": {"user default on nopass ~* resetchannels +@all"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := redistest.Lone(testserver.StartRedis(t, testserver.RedisConfig(config...)))
			wantPromptHandOver(t, newProcess(t, d), newProcess(t, d), key)
			tr := startTraffic(t, d, hotKeys) // no call may fail
			tr.awaitProgress()
			tr.stop()
			wantNothingLeft(t, d)
		})
	}
}
