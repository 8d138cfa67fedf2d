package zkstore

import (
	"context"
	"sync"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/parallel"
)

// maxRetries is how many removals of one session are tried again at once.
const maxRetries = 256

// A removalQueue holds the removals of one session that have failed. One goroutine
// retries them, and runs only while there are any.
//
// The manager's queue cannot do this. It drops a release when the lease is over or the
// store refuses it, because it expects the key to expire. A node has no lease, and would
// block its key for as long as the session lives. Some removals also have no release:
// those of a hold whose lease has ended, and of a late node.
//
// The manager's Shutdown still waits for a release here, since it repeats [claim.Release].
// It need not wait for the rest, since [Store.Close] removes all nodes with the session.
type removalQueue struct {
	mu    sync.Mutex
	tries []func() (gone bool) // includes those that are being tried
}

// removeNode calls remove, and has it retried in the background until it succeeds or
// the node goes with its session. Then it calls done.
func (s *session) removeNode(remove func(context.Context) error, done func()) {
	owner := s.conn.SessionID()
	try := func() bool {
		err := remove(s.life)
		gone := err == nil || s.life.Err() != nil || !driver.Retryable(err) && owner != s.conn.SessionID()
		if gone {
			done()
		}
		return gone
	}
	gone := try()
	if !gone {
		s.removals.add(s.life, try)
	}
}

func (q *removalQueue) add(life context.Context, try func() bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tries = append(q.tries, try)
	if len(q.tries) == 1 {
		go q.run(life)
	}
}

// run works until the queue is empty. A removal that fails again goes to the end.
func (q *removalQueue) run(life context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for failures := 0; len(q.tries) > 0; failures++ {
		batch := q.tries[:min(maxRetries, len(q.tries))]
		q.mu.Unlock()
		_ = driver.Sleep(life, driver.Backoff(failures)) // once life has ended, each try reports its node as gone
		gone := parallel.Map(batch, func(try func() bool) bool { return try() })
		q.mu.Lock()
		q.tries = q.tries[len(batch):]
		for i, try := range batch {
			if gone[i] {
				failures = 0
			} else {
				q.tries = append(q.tries, try)
			}
		}
	}
	q.tries = nil
}
