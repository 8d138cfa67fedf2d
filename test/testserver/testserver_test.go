//go:build unix

package testserver

import (
	"bufio"
	"context"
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

func TestLifeCycle(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *Server{
		"Redis":     func(t *testing.T) *Server { return StartRedis(t).Server },
		"Postgres":  func(t *testing.T) *Server { p := StartPostgres(t); p.NewDatabase(t); return p.Server },
		"MariaDB":   func(t *testing.T) *Server { m := StartMariaDB(t); m.NewDatabase(t); return m.Server },
		"ZooKeeper": func(t *testing.T) *Server { return StartZooKeeper(t).Server },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)

			s.Pause(t)
			answer := make(chan error, 1)
			go func() { answer <- s.ready() }()
			select {
			case err := <-answer:
				if err == nil {
					t.Fatal("a paused server answered")
				}
			case <-time.After(200 * time.Millisecond):
			}
			s.Resume(t)
			s.awaitReady(t)

			s.Kill(t)
			if s.ready() == nil {
				t.Fatal("a killed server answered")
			}
			s.Restart(t)
			s.Pause(t) // the clean-up must cope
		})
	}
}

func TestRedisTLS(t *testing.T) {
	t.Parallel()
	r := StartRedis(t, RedisTLS())
	client := redis.NewClient(&redis.Options{Addr: r.TLSAddr, TLSConfig: r.TLS})
	defer client.Close()
	check(t, client.Ping(context.Background()).Err())
}

func TestShareOutlivesTheFirstTest(t *testing.T) {
	t.Parallel()
	shared := Share(func(tb testing.TB) *Redis { return StartRedis(tb) })
	var first *Redis
	t.Run("first", func(t *testing.T) { first = shared(t) })
	if shared(t) != first {
		t.Fatal("a second server was started")
	}
	check(t, first.ready())
}

func TestKilledBinaryLeavesNothing(t *testing.T) {
	t.Parallel()
	if os.Getenv("TESTSERVER_CHILD") != "" {
		r := StartRedis(t)
		r.Pause(t)
		fmt.Println(r.Addr, r.Dir)
		time.Sleep(waitLimit)
	}
	Program(t, applyRedisOptions(nil).program)

	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "TESTSERVER_CHILD=1")
	out, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	addr, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	_, err = os.Stat(dir)
	check(t, errors.Join(err, child.Process.Kill()))
	_ = child.Wait()

	check(t, poll(func() error {
		if _, err := os.Stat(dir); err == nil {
			return errors.New("the folder is still there")
		}
		if conn, err := net.Dial("tcp", addr); err == nil {
			return errors.Join(errors.New("the server still listens"), conn.Close())
		}
		return nil
	}))
}
