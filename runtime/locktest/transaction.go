package locktest

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// An undoLog has the records that a tx=true call has replaced, oldest first.
type undoLog struct {
	mu    sync.Mutex
	swaps []driver.Swap
}

type undoLogKey struct{}

func (u *undoLog) add(swaps ...driver.Swap) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.swaps = append(u.swaps, swaps...)
}

func (s *store) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	before, err := s.Record(ctx, next.Key)
	if err != nil {
		return before, err
	}
	current, err := s.memory.SwapRecord(ctx, from, next, keep)
	if log, ok := ctx.Value(undoLogKey{}).(*undoLog); ok && err == nil && current.Revision == next.Revision {
		before.Key = next.Key
		log.add(driver.Swap{From: next.Revision, Next: before})
	}
	return current, err
}

func (s *store) CheckLocks(driver.Store) error { return nil }

// Transact commits and rolls back records and the hooks of AfterCommit. It assumes that
// every body has used the transaction, since it cannot see what a mock does.
func (s *store) Transact(ctx context.Context, req driver.TxRequest, body func(context.Context) error) (err error) {
	if err := s.ping(ctx); err != nil {
		return err
	}
	log, committed := new(undoLog), false
	defer func() {
		if !committed {
			for _, swap := range slices.Backward(log.swaps) {
				_, _ = s.memory.SwapRecord(context.Background(), swap.From, swap.Next, 0) // never fails
			}
		}
	}()
	run := func(ctx context.Context) error {
		txscope.Joined(ctx, nil).Rely()
		return body(context.WithValue(ctx, undoLogKey{}, log))
	}

	if outer, ok := ctx.Value(undoLogKey{}).(*undoLog); ok && txscope.Joined(ctx, nil) != nil {
		nested, err := txscope.Joined(ctx, nil).Nest(ctx, req, func() error { return nil }, run)
		if nested {
			committed = err == nil
			if committed {
				outer.add(log.swaps...)
			}
			return err
		}
	}
	scope := txscope.New(noConn{}, nil, req.Used)
	if err := scope.Run(ctx, run, func() error { return nil }, func() { s.rollbacks.Add(1) }); err != nil {
		return err
	}
	committed = true
	s.commits.Add(1)
	scope.Committed()
	return nil
}

// noConn is the connection of a transaction that has no database.
type noConn struct{}

func (noConn) Exec(string) error                       { return nil }
func (noConn) CheckOpen() error                        { return nil }
func (noConn) CheckIsolation(sql.IsolationLevel) error { return nil }
func (noConn) Raw(func(any) error) error               { return errors.ErrUnsupported }
