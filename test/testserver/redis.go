package testserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Redis is one Redis server. In a test it has an append-only file, which it does
// not sync. In a benchmark it has none, as Redis by default.
type Redis struct {
	*Server

	// TLSAddr and TLS are set under [RedisTLS]. Addr stays open without TLS.
	TLSAddr string
	TLS     *tls.Config
}

// A RedisOption changes how Redis servers are started.
type RedisOption func(*redisOptions)

type redisOptions struct {
	program  string
	config   []string
	tls      bool
	sentinel bool
}

// RedisConfig adds lines to redis.conf, such as "maxmemory 10mb".
func RedisConfig(lines ...string) RedisOption {
	return func(o *redisOptions) { o.config = append(o.config, lines...) }
}

// RedisVolatile turns the append-only file off, as Redis does by default. The
// server then restarts empty, or from a snapshot that the test has made.
func RedisVolatile() RedisOption { return RedisConfig("appendonly no") }

// RedisTLS opens a second port, with TLS and a new certificate.
func RedisTLS() RedisOption { return func(o *redisOptions) { o.tls = true } }

// RedisProgram names the server to run, such as valkey-server. The default is
// $LOCKGEN_REDIS_SERVER, or else redis-server.
func RedisProgram(name string) RedisOption { return func(o *redisOptions) { o.program = name } }

// StartRedis starts a lone Redis server.
func StartRedis(tb testing.TB, options ...RedisOption) *Redis {
	tb.Helper()
	return startRedis(tb, applyRedisOptions(options))
}

func applyRedisOptions(options []RedisOption) redisOptions {
	o := redisOptions{program: cmp.Or(os.Getenv("LOCKGEN_REDIS_SERVER"), "redis-server")}
	for _, option := range options {
		option(&o)
	}
	return o
}

func startRedis(tb testing.TB, o redisOptions) *Redis {
	tb.Helper()
	program := Program(tb, o.program)
	r := &Redis{Server: newServer(tb)}

	config := []string{"bind " + host, fmt.Sprint("port ", r.Port)}
	args := []string{r.path("redis.conf")}
	if o.sentinel {
		args = append(args, "--sentinel")
	} else {
		config = append(config, `save ""`, "appendfsync no", "repl-diskless-sync-delay 0", "repl-diskless-load swapdb")
	}
	if _, benchmark := tb.(*testing.B); !benchmark && !o.sentinel {
		config = append(config, "appendonly yes")
	}
	if o.tls {
		port := FreePort(tb)
		r.TLSAddr, r.TLS = address(port), r.writeCertificate(tb, "cert.pem", "key.pem")
		config = append(config, fmt.Sprint("tls-port ", port),
			"tls-cert-file cert.pem", "tls-key-file key.pem", "tls-auth-clients no")
	}
	r.write(tb, "redis.conf", strings.Join(append(config, o.config...), "\n")+"\n")

	r.command = func() *exec.Cmd { return exec.Command(program, args...) }
	r.ready = func() error {
		conn, err := net.Dial("tcp", r.Addr) // the client would log each refusal
		if err != nil {
			return err
		}
		defer conn.Close()
		client := r.newClient()
		defer client.Close()
		if err := client.Ping(context.Background()).Err(); !errors.As(err, new(redis.Error)) {
			return err
		}
		return nil // any answer will do: the configuration may demand a password
	}
	r.Restart(tb)
	return r
}

// Client returns a client of this server, which is closed when the test ends.
func (r *Redis) Client(tb testing.TB) *redis.Client {
	client := r.newClient()
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

func (r *Redis) newClient() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: r.Addr, ReadTimeout: 30 * time.Second})
}

// await repeats a command until its answer, as text, contains all that is wanted.
func (r *Redis) await(tb testing.TB, command []any, wanted ...string) {
	tb.Helper()
	client := r.newClient()
	defer client.Close()
	check(tb, poll(func() error {
		answer, err := client.Do(context.Background(), command...).Result()
		for _, want := range wanted {
			if err == nil && !strings.Contains(fmt.Sprint(answer), want) {
				err = fmt.Errorf("%v on %s does not say %q: %v", command, r.Addr, want, answer)
			}
		}
		return err
	}))
}
