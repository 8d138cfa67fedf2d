package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A priority says how soon an exchange needs a connection.
type priority int

const (
	ordinary priority = iota
	urgent            // a lease depends on it
)

// The most connections that lock traffic takes from the caller's pool at once.
const (
	ordinaryConns = 8
	urgentConns   = 2
)

// A pool shares the caller's *sql.DB with the bodies, which may keep its
// connections for longer than a lease.
//
// Lock statements pass connections from one to the next, renewals first, instead
// of queueing among the bodies. And if the *sql.DB has a limit, one connection is
// kept back for as long as any key is held or waited for.
type pool struct {
	db      *sql.DB
	quota   [2]turn      // by priority: permission to take a connection from db
	handoff [2]chan link // by priority; unbuffered
	spare   chan link

	answers, silences atomic.Int64 // how exchanges have ended

	mu    sync.Mutex
	users int
}

// A link is a connection, and the quota that it counts against.
type link struct {
	*sql.Conn
	quota turn
	idled bool // it was kept back, where database/sql does not check its health
}

func (l link) close() {
	_ = l.Close() // fails only if the driver has closed it already
	l.quota.leave()
}

func newPool(db *sql.DB, dialect Dialect) *pool {
	p := &pool{
		db:      db,
		quota:   [2]turn{make(turn, ordinaryConns), make(turn, urgentConns)},
		handoff: [2]chan link{make(chan link), make(chan link)},
		spare:   make(chan link, 1),
	}
	if dialect == SQLite { // a second writer would only collide with the first
		one := make(turn, 1)
		p.quota = [2]turn{one, one}
	}
	return p
}

func (p *pool) limit() int { return p.db.Stats().MaxOpenConnections }

// canSpare reports whether a connection is worth keeping back, and leaves
// another for the bodies.
func (p *pool) canSpare() bool { return p.limit() > 1 }

func (p *pool) exhausted() bool {
	stats := p.db.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// silence describes a wait that ended without an answer.
func (p *pool) silence() error {
	if p.exhausted() {
		return fmt.Errorf("%w, and all %d connections of the *sql.DB are in use", errNoReply, p.limit())
	}
	return errNoReply
}

// retain asks for a connection to be kept back, until release.
func (p *pool) retain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users++
}

func (p *pool) release() {
	var unneeded link
	p.mu.Lock()
	if p.users--; p.users == 0 {
		select {
		case unneeded = <-p.spare:
		default:
		}
	}
	p.mu.Unlock()
	if unneeded.Conn != nil {
		unneeded.close()
	}
}

// get returns a connection for lock statements, to be given to put or closed.
func (p *pool) get(ctx context.Context, pr priority) (link, error) {
	select {
	case l := <-p.spare:
		return l, nil
	default:
		return p.persist(ctx, func(ctx context.Context) (link, error) { return p.first(ctx, pr) })
	}
}

// borrow returns a connection for work that may block, to be closed. It takes
// its turn among the bodies.
func (p *pool) borrow(ctx context.Context) (*sql.Conn, error) {
	l, err := p.borrowLink(ctx)
	return l.Conn, err
}

func (p *pool) borrowLink(ctx context.Context) (link, error) {
	return p.persist(ctx, func(ctx context.Context) (link, error) { return p.open(ctx, nil) })
}

// persist repeats a wait for a connection for as long as its slowness looks like
// a queue and not like an outage.
func (p *pool) persist(ctx context.Context, wait func(context.Context) (link, error)) (link, error) {
	for {
		answers, silences := p.answers.Load(), p.silences.Load()
		limited, cancel := context.WithTimeout(ctx, driver.MaxReplyTimeout)
		l, err := wait(limited)
		timedOut := limited.Err() != nil || errors.Is(err, context.DeadlineExceeded)
		cancel()
		switch {
		case err == nil || !timedOut || ctx.Err() != nil:
			return l, err
		case p.answers.Load() > answers:
		case p.silences.Load() == silences && p.exhausted():
		default:
			p.silences.Add(1)
			return link{}, p.silence()
		}
	}
}

// first returns whichever comes first: a connection that another lock statement
// is done with, or one from db.
func (p *pool) first(ctx context.Context, pr priority) (link, error) {
	select {
	case l := <-p.spare:
		return l, nil
	case l := <-p.handoff[pr]:
		return l, nil
	case <-ctx.Done():
		return link{}, ctx.Err()
	case p.quota[pr] <- struct{}{}:
	}
	if stats := p.db.Stats(); stats.MaxOpenConnections == 0 && stats.Idle > 0 {
		return p.open(ctx, p.quota[pr])
	}
	return p.race(ctx, pr)
}

// race is first for a caller that has its quota, and may have to dial or queue.
func (p *pool) race(ctx context.Context, pr priority) (link, error) {
	type result struct {
		link
		err error
	}
	opened, gone := make(chan result), make(chan struct{})
	defer close(gone)
	go func() {
		// A dial outlives its caller. Otherwise calls that do not wait would never
		// reach a distant server, and MySQL would ban the host for its broken handshakes.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), driver.MaxReplyTimeout)
		defer cancel()
		l, err := p.open(ctx, p.quota[pr])
		select {
		case opened <- result{l, err}:
		case <-gone:
			if err == nil {
				p.put(l)
			}
		}
	}()
	select {
	case r := <-opened:
		return r.link, r.err
	case l := <-p.spare:
		return l, nil
	case l := <-p.handoff[pr]:
		return l, nil
	case <-ctx.Done():
		return link{}, ctx.Err()
	}
}

func (p *pool) open(ctx context.Context, quota turn) (link, error) {
	conn, err := p.db.Conn(ctx)
	if err != nil {
		quota.leave()
	}
	// A wait in the pool's queue ends in the bare error, and a dial in a wrapped one.
	if errors.Is(err, context.DeadlineExceeded) && err != ctx.Err() { //nolint:errorlint // as said
		p.silences.Add(1)
	}
	return link{Conn: conn, quota: quota}, err
}

// put takes back a connection that is in good order.
func (p *pool) put(l link) {
	l.idled = false
	for _, pr := range [...]priority{urgent, ordinary} {
		select {
		case p.handoff[pr] <- l:
			return
		default:
		}
	}
	if !p.canSpare() || !p.keep(l) {
		l.close()
	}
}

func (p *pool) keep(l link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users == 0 || len(p.spare) > 0 {
		return false
	}
	l.idled = true
	p.spare <- l
	return true
}
