package sqlstore

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"

	"github.com/lockgen/lockgen/runtime/driver"
)

// staleConns is how many connections are tried if they prove to be closed.
const staleConns = 3

// errNoReply does not wrap a context's error, which would pass for the caller's own.
var errNoReply = errors.New("sqlstore: no answer from the database in time")

// A dialogue is a few statements that each commit by themselves. It must be safe
// to run again from its start.
type dialogue func(context.Context, querier) error

// exchange runs a dialogue about locks.
func (s *Store) exchange(ctx context.Context, pr priority, talk dialogue) error {
	get := func(ctx context.Context) (link, error) { return s.pool.get(ctx, pr) }
	return s.converse(ctx, get, s.pool.put, talk)
}

// consult runs a dialogue that no lock waits for, and returns promptly with its
// result or the context's error.
func consult[T any](ctx context.Context, s *Store, talk func(context.Context, querier) (T, error)) (T, error) {
	return await(ctx, func() (value T, err error) {
		err = s.converse(ctx, s.pool.borrowLink, link.close, func(ctx context.Context, q querier) (err error) {
			value, err = talk(ctx, q)
			return err
		})
		return value, err
	})
}

// converse runs a dialogue, on another connection if one turns out to be stale.
func (s *Store) converse(ctx context.Context, get func(context.Context) (link, error), put func(link), talk dialogue) error {
	for try := 1; ; try++ {
		l, err := get(ctx)
		if err != nil {
			return s.explain(err)
		}
		if err = s.insist(ctx, l, talk); err == nil {
			put(l)
			s.pruneIfDue()
			return nil
		}
		l.close()
		stale := errors.Is(err, sqldriver.ErrBadConn) || l.idled && inDoubt(err) && !errors.Is(err, errNoReply)
		if !stale || try == staleConns || ctx.Err() != nil {
			return s.explain(err)
		}
	}
}

// insist repeats a dialogue that collides with other transactions, for at most
// driver.MaxReplyTimeout.
func (s *Store) insist(ctx context.Context, q querier, talk dialogue) error {
	limited, cancel := context.WithTimeout(ctx, driver.MaxReplyTimeout)
	defer cancel()
	for try := 0; ; try++ {
		err := s.checkSchemaOnce(limited, q)
		if err == nil {
			err = talk(limited, q)
		}
		switch {
		case err == nil:
			s.pool.answers.Add(1)
			return nil
		case classify(err) == collided:
			if driver.Sleep(limited, driver.Backoff(min(try, 6))) != nil {
				return err
			}
		case limited.Err() != nil && ctx.Err() == nil:
			s.pool.silences.Add(1)
			return errNoReply
		default:
			return err
		}
	}
}
