package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

const (
	// checkTimeout is how long a check of the pool waits for a connection.
	checkTimeout = 2 * time.Second

	// checkEvery is the time between checks while a connection is reserved.
	checkEvery = time.Second

	// poolOfOneFor is how long a pool that gave no second connection counts as a pool of one.
	poolOfOneFor = 10 * time.Minute
)

// A reservation is the connection that the dispatcher keeps from the pool while any
// claim holds a key or wants one. Without it, bodies that use all the connections
// for longer than a lease would keep the watchdog from renewing their locks.
//
// On PostgreSQL, the *sql.DB may stand for a pgxpool. That pool hides its limit, and
// its Close waits for every connection. So the dispatcher checks the pool by asking for
// another connection, and reserves none from a pool that is closed or has only one.
type reservation struct {
	activeClaims int

	checking  bool      // a check is running
	timerSet  bool      // a check is planned
	sawTwo    bool      // the pool has room for two connections
	onlyOneAt time.Time // when a second connection last failed to come
	closed    bool
}

// setActive notes whether a claim holds a key or wants one. The caller holds d.mu.
func (d *dispatcher) setActive(c *claim, active bool) {
	if c.active {
		d.reservation.activeClaims--
	}
	if active {
		d.reservation.activeClaims++
	}
	c.active = active
}

// reserve returns how many of the idle connections to keep, which is one or none, and
// starts or plans a check of the pool if one is due. The caller holds d.mu.
func (d *dispatcher) reserve() int {
	r, conns := &d.reservation, d.running+len(d.idle)
	r.sawTwo = r.sawTwo || conns > 1
	if r.activeClaims == 0 || conns == 0 || r.closed {
		return 0
	}
	limit := d.pool.connLimit()
	if d.pool.dialect == Postgres {
		if limit == 0 && (r.sawTwo || time.Since(r.onlyOneAt) > poolOfOneFor) {
			limit = 2
			if !r.sawTwo {
				d.startCheck() // along with the first statement, and so before any body asks
			}
		}
		if limit > 1 && !r.timerSet {
			r.timerSet = true
			time.AfterFunc(checkEvery, d.checkIfReserved)
		}
	}
	return min(max(limit-1, 0), len(d.idle), 1)
}

func (d *dispatcher) checkIfReserved() {
	d.mu.Lock()
	defer d.dispatchAndUnlock()
	d.reservation.timerSet = false
	// A *sql.DB that stands for a pgxpool has no idle connections.
	if len(d.idle) > 0 && d.pool.db.Stats().Idle == 0 && !d.pool.poolFull() {
		d.startCheck()
	}
}

// startCheck asks the pool for a connection in the background. The caller holds d.mu.
func (d *dispatcher) startCheck() {
	r := &d.reservation
	if r.checking {
		return
	}
	r.checking = true
	go func() {
		conn, err := d.pool.connect(context.Background(), checkTimeout)
		d.mu.Lock()
		defer d.dispatchAndUnlock()
		r.checking = false
		switch {
		case err == nil:
			d.idle = append(d.idle, conn)
		case errors.Is(err, errPoolFull):
			r.onlyOneAt = time.Now()
		case isClosedPool(err):
			r.closed = true
		default:
			r.sawTwo = true // a pool that dials has room
		}
	}()
}

// offer gives a connection, which may be nil, to the locks if they are using none.
// Otherwise it goes back to the pool.
func (d *dispatcher) offer(conn *sql.Conn) {
	if conn == nil {
		return
	}
	d.mu.Lock()
	if d.running == 0 {
		d.idle = append(d.idle, conn)
	} else {
		defer conn.Close()
	}
	d.dispatchAndUnlock()
}
