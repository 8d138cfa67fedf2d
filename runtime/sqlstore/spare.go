package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

const (
	probeTimeout = 2 * time.Second
	probeEvery   = 10 * time.Minute
)

// A probe finds out whether a *sql.DB without a limit has room for two connections.
// It may stand for a pgxpool, whose limit it cannot see.
type probe struct {
	running   bool
	sawTwo    bool
	onlyOneAt time.Time // when a second connection last failed to come
}

// spareConns is how many of the idle connections to keep. That is one while a claim is
// active, if the bodies have another. The caller holds d.mu.
func (d *dispatcher) spareConns() int {
	p, held := &d.probe, d.running+len(d.idle)
	p.sawTwo = p.sawTwo || held > 1
	if d.active == 0 || held == 0 {
		return 0
	}
	limit := d.store.pool.limit()
	if limit == 0 && d.store.dialect == Postgres && (p.sawTwo || time.Since(p.onlyOneAt) > probeEvery) {
		// The probe starts with the first statement, and so asks before any body does.
		if !p.sawTwo && !p.running {
			p.running = true
			go d.runProbe()
		}
		limit = 2
	}
	return min(max(limit-1, 0), len(d.idle), 1)
}

func (d *dispatcher) runProbe() {
	conn, err := d.store.pool.connect(context.Background(), probeTimeout)
	d.mu.Lock()
	defer d.dispatch()
	switch {
	case err == nil:
		d.idle = append(d.idle, conn)
	case errors.Is(err, errPoolFull):
		d.probe.onlyOneAt = time.Now()
	default:
		d.probe.sawTwo = true // a pool that dials has room
	}
	d.probe.running = false
}

// offer takes over a connection, which may be nil, if the locks have none. Otherwise it closes it.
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
	d.dispatch()
}

// setActive notes whether a claim still needs a connection within reach. The caller holds d.mu.
func (d *dispatcher) setActive(c *claim, active bool) {
	if c.active {
		d.active--
	}
	if active {
		d.active++
	}
	c.active = active
}
