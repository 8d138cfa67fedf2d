package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// lockConns is the most connections that locks use at once. Renewals may take one more.
	lockConns = 8

	// maxBatch is the most keys that one statement takes, renews or frees.
	maxBatch = 250

	// While maxAlike batches of one shape are under way, the next one gathers keys until one
	// of them ends. Many small statements would each cost a commit and take a connection
	// from the bodies. It waits no longer than maxLinger, in case the others are stuck.
	maxAlike  = 2
	maxLinger = 10 * time.Millisecond
)

// A dispatcher runs the batches of lock statements. A batch keeps taking in keys
// until it gets a connection, so batches grow just when there is more work than
// the connections can do one key at a time.
//
// Connections pass from one batch to the next, and do not queue among the bodies
// in between. The last one may stay as the [reservation].
type dispatcher struct {
	pool *pool

	// Callers line up here before they ask for mu. Otherwise a batch that has ended
	// would wait behind a whole burst of them, while the connections stood still.
	callers sync.Mutex

	mu        sync.Mutex // unlock it with dispatchAndUnlock
	queue     []*batch
	open      map[shape]*batch // those that have not started, and have room
	underWay  map[shape]int    // counts the batches that are queued or running
	idle      []*sql.Conn
	running   int          // batches
	dialing   int          // goroutines that wait for a connection from the pool
	completed []*operation // their callers are yet to be told

	reservation reservation
}

// lockForCaller takes d.mu on behalf of a call.
func (d *dispatcher) lockForCaller() {
	d.callers.Lock()
	defer d.callers.Unlock()
	d.mu.Lock()
}

// enqueue puts a poller into a batch. The caller holds d.mu.
func (d *dispatcher) enqueue(p *poller) {
	shape, _ := p.next()
	b := d.open[shape]
	if b == nil {
		b = &batch{shape: shape}
		d.open[shape] = b
	}
	b.pollers, p.batch = append(b.pollers, p), b
	full := len(b.pollers) == maxBatch || shape.kind == polling
	if full {
		delete(d.open, shape)
	}
	switch urgent := shape.kind == renewing || shape.kind == vacating; {
	case full || urgent || d.underWay[shape] < maxAlike:
		d.push(b)
	case len(b.pollers) == 1:
		time.AfterFunc(maxLinger, func() {
			d.mu.Lock()
			defer d.dispatchAndUnlock()
			d.push(b)
		})
	}
}

// push puts a batch into the queue for a connection, unless that has been done. The caller holds d.mu.
func (d *dispatcher) push(b *batch) {
	if b.pushed {
		return
	}
	b.pushed = true
	d.underWay[b.shape]++
	if b.kind == renewing {
		d.queue = slices.Insert(d.queue, 0, b)
	} else {
		d.queue = append(d.queue, b)
	}
}

// dispatchAndUnlock starts the batches that can start, and unlocks d.mu.
func (d *dispatcher) dispatchAndUnlock() {
	for len(d.queue) > 0 && len(d.idle) > 0 {
		b, conn := d.dequeue(), d.idle[len(d.idle)-1]
		d.idle = d.idle[:len(d.idle)-1]
		d.running++
		ctx, abort := context.WithCancel(context.Background())
		b.abort = abort
		go d.run(ctx, b, conn)
	}
	for d.dialing < len(d.queue) && d.dialing+d.running < d.maxConns() {
		d.dialing++
		go d.dial()
	}
	keep := d.reserve()
	surplus, completed := slices.Clone(d.idle[keep:]), d.completed
	d.idle, d.completed = d.idle[:keep], nil
	d.mu.Unlock()

	// Connections go back first, so that a caller's next statement finds one in the pool.
	for _, conn := range surplus {
		_ = conn.Close() // fails only if the driver has closed it already
	}
	for _, op := range completed {
		op.done <- op.outcome
	}
}

func (d *dispatcher) maxConns() int {
	switch {
	case d.pool.dialect == SQLite: // a second writer would only collide with the first
		return 1
	case d.queue[0].kind == renewing:
		return lockConns + 1
	}
	return lockConns
}

// dequeue takes the first batch, and gives it the operations of its keys.
func (d *dispatcher) dequeue() *batch {
	b := d.queue[0]
	d.queue[0], d.queue = nil, d.queue[1:]
	if d.open[b.shape] == b {
		delete(d.open, b.shape)
	}
	for _, p := range b.pollers {
		p.running = true
		if shape, ops := p.next(); shape == b.shape {
			b.ops = append(b.ops, ops...)
		}
	}
	return b
}

func (d *dispatcher) run(ctx context.Context, b *batch, borrowed *sql.Conn) {
	defer b.abort()
	c := &conn{Conn: borrowed, store: b.store}
	var err error
	if len(b.ops) > 0 {
		err = c.run(ctx, b.run)
	}
	d.mu.Lock()
	defer d.dispatchAndUnlock()
	d.running--
	if c.Conn != nil {
		d.idle = append(d.idle, c.Conn)
	}
	d.finish(b, err)
}

// finish ends a batch and schedules its keys again. If err is set, it fails the incomplete operations.
func (d *dispatcher) finish(b *batch, err error) {
	d.underWay[b.shape]--
	if d.underWay[b.shape] == 0 {
		delete(d.underWay, b.shape)
	}
	if next := d.open[b.shape]; next != nil {
		d.push(next)
	}
	for _, op := range b.ops {
		switch {
		case op.completed || err == nil:
		case op.waiting:
			op.complete(driver.Interrupted(err))
		default:
			op.complete(err)
		}
	}
	for _, p := range b.pollers {
		p.batch, p.running = nil, false
		d.schedule(p)
	}
}

// dial gets one more connection from the pool. It outlives the calls that it was started for: otherwise
// calls that do not wait would never reach a distant server, and MySQL would ban the
// host for its broken handshakes.
func (d *dispatcher) dial() {
	conn, err := d.pool.connect(context.Background(), driver.MaxReplyTimeout)
	d.mu.Lock()
	defer d.dispatchAndUnlock()
	switch {
	case err == nil:
		d.idle = append(d.idle, conn)
	case d.running > 0: // the queue is being served, perhaps by all that the server allows
		d.mu.Unlock()
		time.Sleep(driver.DeadlineGrace / 2)
		d.mu.Lock()
	default:
		if errors.Is(err, errPoolFull) {
			err = nil // the callers decide how long they wait
		}
		var failed []*batch
		for len(d.queue) > 0 {
			failed = append(failed, d.dequeue())
		}
		for _, b := range failed {
			d.finish(b, d.pool.explain(err))
		}
	}
	d.dialing--
}
