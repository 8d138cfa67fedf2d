package redis_test

import (
	"context"
	"crypto/tls"
	"net"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// go-redis reports every connection that the tests break.
type silentLog struct{}

func (silentLog) Printf(context.Context, string, ...any) {}

func init() { redis.SetLogger(silentLog{}) }

var loneRedis = testserver.Share(func(tb testing.TB) *testserver.Redis { return testserver.StartRedis(tb, testserver.RedisTLS()) })

// The other deployments are tested in the folder deployments.
func TestConformance(t *testing.T) {
	t.Parallel()
	d := redistest.Lone(loneRedis(t))
	d.Misconfigured = misconfigurations(t, loneRedis(t))
	storetest.Run(t, d.Harness())
}

func TestStarvedProcess(t *testing.T) {
	storetest.RunStarved(t, redistest.Lone(loneRedis(t)).Harness())
}

func misconfigurations(t *testing.T, server *testserver.Redis) []storetest.Misconfiguration {
	open := func(options redis.Options) func(*testing.T, storetest.Client) driver.Store {
		return func(t *testing.T, c storetest.Client) driver.Store {
			options := options
			options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := c.Dial(ctx, network, addr)
				if err != nil || options.TLSConfig == nil {
					return conn, err
				}
				return tls.Client(conn, options.TLSConfig), nil
			}
			client := redis.NewClient(&options)
			t.Cleanup(func() { _ = client.Close() })
			return redisstore.New(client)
		}
	}
	noScripts := testserver.StartRedis(t, testserver.RedisConfig(`rename-command EVAL ""`, `rename-command EVALSHA ""`))
	return []storetest.Misconfiguration{
		{Name: "a wrong password", Fix: "password", Open: open(redis.Options{Addr: server.Addr, Username: "nobody", Password: "wrong"})},
		{Name: "a database that does not exist", Fix: "DB", Open: open(redis.Options{Addr: server.Addr, DB: 99})},
		{Name: "no scripts", Fix: "Lua", Open: open(redis.Options{Addr: noScripts.Addr})},
		{Name: "an unknown authority", Fix: "trusted roots", Open: open(redis.Options{Addr: server.TLSAddr, TLSConfig: &tls.Config{ServerName: "127.0.0.1"}})},
	}
}
