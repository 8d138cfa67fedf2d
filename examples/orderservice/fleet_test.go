package main

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/test/testserver"
)

// A fleet is several processes of the service on one PostgreSQL and one Redis,
// and a client that retries as a gateway does.
type fleet struct {
	t         *testing.T
	ctx       context.Context // ends a run that is stuck
	db        *sql.DB
	redis     *testserver.Redis
	instances []*testserver.Server
	client    http.Client
	retries   atomic.Int64
}

func startFleet(t *testing.T, program string) *fleet {
	dsn := postgres(t).NewDatabase(t)
	db, err := sql.Open("pgx", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)

	f := &fleet{t: t, ctx: ctx, db: db, redis: testserver.StartRedis(t)}
	f.client.Transport = &http.Transport{MaxIdleConnsPerHost: 2 * clients}
	command := func(s *testserver.Server) *exec.Cmd {
		return exec.Command(program, "-listen", s.Addr, "-db", dsn, "-redis", f.redis.Addr)
	}
	ready := func(s *testserver.Server) error {
		conn, err := net.Dial("tcp", s.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	for range instances {
		f.instances = append(f.instances, testserver.StartProgram(t, command, ready))
	}
	return f
}

type answer struct {
	status int
	body   string
}

// post goes from one instance to the next until it has a final answer.
func (f *fleet) post(instance int, path, user, key, body string) answer {
	for ; ; instance++ {
		a, err := f.postOnce("http://"+f.instances[instance%instances].Addr+path, user, key, body)
		if err == nil || !sleep(f.ctx, 10*time.Millisecond) {
			return a
		}
		f.retries.Add(1)
	}
}

func (f *fleet) postOnce(url, user, key, body string) (answer, error) {
	request, err := http.NewRequestWithContext(f.ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("X-User", user)
	request.Header.Set("Idempotency-Key", key)
	response, err := f.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusInternalServerError || response.Header.Get("Retry-After") != "" {
		err = errors.New(response.Status)
	}
	return answer{response.StatusCode, string(text)}, err
}
