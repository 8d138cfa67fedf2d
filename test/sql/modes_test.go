package sql_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// pgx sends a batch in another way for each mode.
func TestPgxTransactionsBeginInEveryQueryMode(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		modes := []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"}
		if pgbouncer != "" {
			modes = []string{"exec"}
		}
		rival := d.store(t, client{})
		for _, mode := range modes {
			store := newPgxStore(t, d.pgxPool(t, client{conns: 1, settings: "default_query_exec_mode=" + mode}))
			record := driver.Record{Key: mode, Name: "pay", Fingerprint: []byte{0, '\''}, Revision: driver.Revision{Attempt: "a", State: driver.Succeeded}}
			undo := errors.New("undo")
			for i, try := range []struct {
				result  error
				creates bool
			}{{undo, true}, {nil, true}, {nil, false}} {
				req := driver.TxRequest{Keys: []string{"a\\", "b'"}, Swap: &driver.Swap{Next: record}}
				err := store.Transact(t.Context(), req, func(ctx context.Context) error {
					return store.Transact(ctx, driver.TxRequest{Keys: []string{"nested"}}, func(context.Context) error {
						for _, key := range []string{"a\\", "b'", "nested"} {
							want(t, rival.Transact(t.Context(), driver.TxRequest{Keys: []string{key}, Deadline: time.Now()}, nothing), driver.ErrBusy)
						}
						return try.result
					})
				})
				if !errors.Is(err, try.result) || req.Swap.Done() != try.creates {
					t.Errorf("%s, try %d: got error %v and created=%v, want %+v", mode, i, err, req.Swap.Done(), try)
				}
			}
		}
	})
}
