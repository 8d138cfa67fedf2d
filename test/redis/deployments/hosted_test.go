package deployments

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// These tests reach no hosted service. Each has a real server behind a proxy that
// answers as the service is documented to.

func behindProxy(t *testing.T, server *testserver.Redis, rewrites ...redistest.Rewrite) (redistest.Deployment, *redistest.Proxy) {
	d, proxy := redistest.Lone(server), redistest.StartProxy(t, server.Addr, rewrites...)
	d.Options.Addrs = []string{proxy.Addr}
	return d, proxy
}

// editInfo replaces Lua patterns, given in pairs with their replacements, in the reply to INFO.
func editInfo(pairs ...string) redistest.Rewrite {
	lines := []string{"local text = redis.call('INFO', unpack(ARGV))\n"}
	for i := 0; i < len(pairs); i += 2 {
		lines = append(lines, fmt.Sprintf("text = string.gsub(text, %q, %q)\n", pairs[i], pairs[i+1]))
	}
	script := strings.Join(lines, "")
	return func(command []string) []string {
		if command[0] != "info" {
			return command
		}
		return append([]string{"eval", script + "return text", "0"}, command[1:]...)
	}
}

func answer(name, failure string) redistest.Rewrite {
	return func(command []string) []string {
		if command[0] != name {
			return command
		}
		return []string{"eval", "return redis.error_reply(ARGV[1])", "0", failure}
	}
}

// onlyDeclaredKeys fails a script that touches a key which is not among its KEYS.
func onlyDeclaredKeys() redistest.Rewrite {
	const check = `local real, declared = redis, {}
for _, key in ipairs(KEYS) do declared[key] = true end
local function checked(invoke)
  return function(command, key, ...)
    if not key then return invoke(command) end
    if command ~= 'PUBLISH' and not declared[key] then error('script tried accessing undeclared key ' .. key) end
    return invoke(command, key, ...)
  end
end
local redis = {call = checked(real.call), pcall = checked(real.pcall)}
`
	var hashes sync.Map
	return func(command []string) []string {
		switch command[0] {
		case "eval":
			hashes.Store(redis.NewScript(command[1]).Hash(), redis.NewScript(check+command[1]).Hash())
			command[1] = check + command[1]
		case "evalsha":
			if hash, ok := hashes.Load(command[1]); ok {
				command[1] = hash.(string)
			}
		}
		return command
	}
}

var (
	roleAlone          = editInfo("(role:%a+).-repl_backlog_histlen:%d+", "%1")
	placeholderReplica = editInfo("slave0:[^\r]*", "slave0:ip=0.0.0.0,port=0,state=online,offset=0,lag=0")
	noMemorySection    = editInfo("maxmemory[^\n]*\n", "")
)

func TestHiddenReplicaIsWaitedFor(t *testing.T) {
	t.Parallel()
	for name, rewrite := range map[string]redistest.Rewrite{"role alone": roleAlone, "placeholder": placeholderReplica} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testserver.StartReplicated(t, 1)
			d, proxy := behindProxy(t, servers.Primary, rewrite)
			p := newProcess(t, d)
			held := p.hold("held")

			do(t, servers.Replicas[0], "REPLICAOF", "NO", "ONE")
			want(t, p.try(key), lock.ErrUnavailable)
			want(t, newProcess(t, d).try(key), lock.ErrUnavailable)

			proxy.Switch(servers.Replicas[0].Addr)
			want(t, newProcess(t, d).try("held"), lock.ErrBusy)
			must(t, release(held))
		})
	}
}

func TestHiddenReplicaThatDoesNotExist(t *testing.T) {
	t.Parallel()
	d, _ := behindProxy(t, testserver.StartRedis(t), roleAlone)
	want(t, newProcess(t, d).try(key), lock.ErrUnavailable, "does not list its replicas", "WithFailoverRisk")
	must(t, newProcess(t, d, redisstore.WithFailoverRisk()).try(key))
}

func TestServiceWithoutWaitOrMemorySection(t *testing.T) {
	t.Parallel()
	server := testserver.StartReplicated(t, 1, volatileLRU).Primary
	d, _ := behindProxy(t, server, noMemorySection, answer("wait", "ERR unknown command 'wait'"))
	want(t, newProcess(t, d).try(key), lock.ErrRefused, "WAIT", "WithFailoverRisk")

	// A server that does not tell its policy is taken to evict.
	a, b := newProcess(t, d, redisstore.WithFailoverRisk()), newProcess(t, d, redisstore.WithFailoverRisk())
	a.hold(key)
	evictAll(t, d)
	want(t, b.try(key), lock.ErrBusy)
}

func TestShardedProxyIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	d, _ := behindProxy(t, testserver.StartRedis(t), answer("evalsha", "CROSSSLOT Keys in request don't hash to the same slot"))
	want(t, newProcess(t, d).try(key), lock.ErrRefused, `WithPrefix("{lock}:")`)
}

func TestServerThatWantsEveryKeyDeclared(t *testing.T) {
	t.Parallel()
	d, _ := behindProxy(t, testserver.StartRedis(t, volatileLRU), onlyDeclaredKeys())
	wantPromptHandOver(t, newProcess(t, d), newProcess(t, d), key)
	wantPromptHandOver(t, newProcess(t, d, redisstore.WithRedisson()), newProcess(t, d, redisstore.WithRedisson()), key)
	tr := startTraffic(t, d, hotKeys) // no call may fail
	tr.awaitProgress()
	wantRecordsSwept(t, d)
}

func TestDeadlinesHoldAfterAMaintenanceNotice(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	d, proxy := behindProxy(t, server, func(command []string) []string {
		if len(command) > 1 && strings.EqualFold(command[1], "maint_notifications") {
			return []string{"select", "0"} // for its OK
		}
		return command
	})
	d.Options.PoolSize = 1
	p := newProcess(t, d)
	must(t, p.try(key))
	proxy.Push(">3\r\n$12\r\nFAILING_OVER\r\n:1\r\n:30\r\n")
	time.Sleep(50 * time.Millisecond)
	for range 50 { // a caller sends its own request only if the server has just been quick
		must(t, p.try(key))
	}

	server.Pause(t)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	start := time.Now()
	want(t, p.Do(ctx, key, nil), context.DeadlineExceeded)
	if took := time.Since(start); took > 2*slack {
		t.Errorf("a context of 100 ms ended the call after %v", took)
	}
}

func TestMiniredis(t *testing.T) {
	t.Parallel()
	d := redistest.Deployment{Options: redis.UniversalOptions{Addrs: []string{miniredis.RunT(t).Addr()}}}
	want(t, newProcess(t, d).try(key), lock.ErrRefused, "WithEvictionRisk", "WithFailoverRisk")

	options := []redisstore.Option{redisstore.WithEvictionRisk(), redisstore.WithFailoverRisk(), redisstore.WithRecordLossRisk()}
	a, b := newProcess(t, d, options...), newProcess(t, d, options...)
	wantPromptHandOver(t, a, b, key)
	wantPaidOnce(t, a, b)
}
