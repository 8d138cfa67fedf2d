package sqlstore

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	firstPrune = 10 * time.Second
	pruneEvery = time.Minute
)

// Prune deletes expired records and the rows of dead holders, a page at a time.
//
// They are ignored whether pruned or not, and a store that is in use prunes by
// itself once a minute. Only programs that run for a few seconds need call it.
func (s *Store) Prune(ctx context.Context) error {
	if err := s.prune(ctx, s.sql["lock_dead"], s.sql["lock_prune"]); err != nil {
		return err
	}
	return s.prune(ctx, s.sql["record_dead"], s.sql["record_prune"])
}

// prune finds rows first and deletes them by primary key, because a DELETE that
// searched for them would lock live rows on its way.
func (s *Store) prune(ctx context.Context, find, remove *statement) error {
	for {
		found, err := withConn(ctx, s, time.Time{}, func(ctx context.Context, q querier) (int, error) {
			keys, err := collect(ctx, q, find, scanValue[any], pageSize)
			if len(keys) > 0 {
				_, err = remove.affect(ctx, q, list(keys))
			}
			return len(keys), err
		})
		if err != nil || found < pageSize {
			return err
		}
		// SQLite's other writers poll for the file, and need a gap to get it.
		if err := driver.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

// pruneIfDue lets the store's traffic drive pruning, so that an idle store has no
// goroutine to stop.
func (s *Store) pruneIfDue() {
	now, due := s.clock.elapsed(), s.nextPrune.Load()
	if now < due || !s.nextPrune.CompareAndSwap(due, now+pruneEvery.Microseconds()) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), pruneEvery)
		defer cancel()
		// After any other error, what is left can wait for the next time.
		if err := s.Prune(ctx); errors.Is(err, driver.ErrRefused) {
			slog.Warn("lockgen cannot delete expired records and locks", "error", err)
		}
	}()
}
