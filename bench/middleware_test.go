package bench

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// BenchmarkMiddleware sends new requests through lockhttp.Idempotent, and through the
// middleware that a user would write. Run it with -benchtime=1x.
func BenchmarkMiddleware(b *testing.B) {
	addr := testserver.StartRedis(b, testserver.RedisConfig("appendonly yes")).Addr
	for _, c := range []struct {
		workload
		size int
	}{
		{workload{"Small", "a request and a response of 200 bytes, far", 1, 1, false, 0, far}, 200},
		{workload{"Large", "a request and a response of 100 kB, far", 1, 1, false, 0, far}, 100_000},
		{workload{"Many", "a request and a response of 200 bytes, 256 callers", 1, 256, false, 0, 0}, 200},
	} {
		body := bytes.Repeat([]byte("order 1001"), c.size/10)
		ours := throughput("lockgen", false, func(_ testing.TB, addr string) client {
			rdb := redis.NewClient(&redis.Options{Addr: addr})
			once := lockhttp.Idempotent(lock.NewManager(redisstore.New(rdb)), func(*http.Request) string { return "customer" })
			return client{post(once(http.HandlerFunc(echo)), body), func() { _ = rdb.Close() }}
		})
		byHand := throughput("SET NX GET, SET", true, func(tb testing.TB, addr string) client {
			t := tuned
			if c.callers > 1 {
				t = pipelined
			}
			rdb, closeClient := t.client(tb, addr)
			return client{post(onceByHand(rdb, http.HandlerFunc(echo)), body), closeClient}
		})
		compare(b, c.workload, addr, 1, ours, byHand)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	w.WriteHeader(http.StatusCreated)
	_, _ = io.Copy(w, r.Body) // post checks what arrives
}

func post(handler http.Handler, body []byte) func(context.Context, *user) error {
	return func(ctx context.Context, _ *user) error {
		r, err := http.NewRequestWithContext(ctx, http.MethodPost, "/orders", bytes.NewReader(body))
		if err != nil {
			return err
		}
		r.Header.Set("Idempotency-Key", newRequestID())
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		if w.Code != http.StatusCreated || w.Body.Len() != len(body) {
			return fmt.Errorf("status %d: %.200s", w.Code, w.Body)
		}
		return nil
	}
}

// onceByHand marks a request with a hash of its body, and then stores the response.
func onceByHand(rdb redis.Cmdable, next http.Handler) http.Handler {
	serve := func(w http.ResponseWriter, r *http.Request) error {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return err
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		key, hash := "http:"+r.Header.Get("Idempotency-Key"), sha256.Sum256(body)
		err = rdb.SetArgs(r.Context(), key, hash[:], redis.SetArgs{Mode: "NX", Get: true, TTL: time.Hour}).Err()
		if !errors.Is(err, redis.Nil) {
			return errors.Join(errors.New("the request is not new"), err)
		}
		response := httptest.NewRecorder()
		next.ServeHTTP(response, r)
		stored, _ := json.Marshal(struct {
			Status     int
			Header     http.Header
			Hash, Body []byte
		}{response.Code, response.Header(), hash[:], response.Body.Bytes()})
		if err := rdb.Set(r.Context(), key, stored, time.Hour).Err(); err != nil {
			return err
		}
		w.WriteHeader(response.Code)
		_, err = w.Write(response.Body.Bytes())
		return err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
}
