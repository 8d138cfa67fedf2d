package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// How long a ping waits on a pooled connection, and for a new one. Both are less
	// than the monitor's limit, so that it hears the result.
	idlePingTimeout = 600 * time.Millisecond
	newPingTimeout  = 1700 * time.Millisecond

	// maxBrokenConns is how many connections may fail a ping before the server counts as down.
	maxBrokenConns = 10
)

var (
	errQueued      = fmt.Errorf("%w, or a pooler in front of the server has no free session", errPoolFull)
	errHostUntried = errors.New("one of the data source's hosts is silent, and there was no time to try the next")
)

// A directDialer is the driver of a *sql.DB that stands for another pool, and can
// connect without that pool. Package pgxstore has one.
type directDialer interface {
	Direct() sqldriver.Connector

	// Full reports whether that pool has lent out all its connections.
	Full() bool
}

// ping serves the [driver.Monitor]. Idle connections may have died in silence, so
// only a new connection can show that the server is down.
func (p *pool) ping(ctx context.Context) error {
	if p.poolFull() {
		return p.allInUse()
	}
	deadline, db, idle := time.Now().Add(newPingTimeout), p.db, p.db.Stats().Idle
	var full bool
	if dialer, ok := db.Driver().(directDialer); ok {
		db, idle, full = sql.OpenDB(dialer.Direct()), 1, dialer.Full()
		defer db.Close()
	}
	// Pings that queue for a full pool would use up the limit of p.db, and hide a later outage.
	answered := !full && p.pingIdle(idle)
	if answered {
		return nil
	}
	var err error
	for range maxBrokenConns {
		var connected bool
		connected, err = p.pingNew(ctx, db, deadline)
		if !connected || classify(err) != unreachable {
			break
		}
	}
	if classify(err) == unreachable {
		return driver.Down(err)
	}
	if err == nil && full {
		return p.allInUse()
	}
	return p.explain(err)
}

func (p *pool) allInUse() error {
	return fmt.Errorf("%w: all %d connections are in use", errPoolFull, p.connLimit())
}

// pingIdle pings n idle connections, and reports whether the server has answered
// meanwhile. If not, the pings occupy them all, and the pool has to open a new one.
func (p *pool) pingIdle(n int) bool {
	answers, pause := p.monitor.Progress(), 50*time.Millisecond // mostly enough for the first answer
	for range n {
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), idlePingTimeout)
			defer cancel()
			if err := p.db.PingContext(ctx); err == nil {
				p.monitor.Answered()
			}
		}()
		time.Sleep(pause)
		if p.monitor.Progress() != answers {
			return true
		}
		pause = time.Millisecond
	}
	return false
}

// pingNew connects, and runs a statement that may take until the deadline.
//
// A pooler such as PgBouncer lets a client log in while all its sessions are busy, and
// queues the client's statements. Other processes still hold keys then. So silence
// after the login must not count as an outage, or a fallback would run beside them.
func (p *pool) pingNew(ctx context.Context, db *sql.DB, deadline time.Time) (connected bool, _ error) {
	dialing, cancel := context.WithTimeout(ctx, newPingTimeout)
	defer cancel()
	conn, err := db.Conn(dialing)
	if err != nil {
		if dialing.Err() != nil && cameAfterLogin(err) || db == p.db && p.waitedInQueue(err) {
			return false, errQueued
		}
		if leftHostUntried(err) {
			return false, fmt.Errorf("%w: %w", errHostUntried, err)
		}
		return false, err
	}
	defer conn.Close()
	ctx, cancel = context.WithDeadline(ctx, deadline)
	defer cancel()
	_, err = conn.ExecContext(ctx, "SELECT 1") // a driver's own Ping would hide the server's error
	if err != nil && ctx.Err() != nil {
		return true, errQueued
	}
	return true, err
}

// cameAfterLogin reports whether pgx had logged in when a try at a connection ran out of
// time. It then runs the statements of target_session_attrs and of an AfterConnect hook.
func cameAfterLogin(err error) bool {
	text := err.Error()
	if strings.Contains(text, "failed to connect") {
		return strings.Contains(text, "ValidateConnect failed") || strings.Contains(text, "AfterConnect error")
	}
	return strings.Contains(text, "timeout: context")
}

// leftHostUntried reports whether pgx ran out of time on one address while it had others
// left. It tries them in turn, so a silent standby can hide a primary that serves other
// processes. Its error has a line for each try, which begins with the address.
func leftHostUntried(err error) bool {
	tried, timeIsUp := map[string]bool{}, false
	for _, try := range strings.Split(err.Error(), "\n\t") {
		address, result, _ := strings.Cut(try, " ")
		if _, _, malformed := net.SplitHostPort(address); malformed != nil {
			continue
		}
		if timeIsUp && !tried[address] {
			return true
		}
		tried[address], timeIsUp = true, timeIsUp || strings.Contains(result, "timeout")
	}
	return false
}

// waitedInQueue reports whether a try at a connection ran out of time without a dial.
// pgxpool and PgBouncer have queues that the *sql.DB cannot see. A wait there ends in the
// context's own error, whereas PostgreSQL's drivers wrap the error of a dial.
func (p *pool) waitedInQueue(err error) bool {
	return err == context.DeadlineExceeded && (p.dialect == Postgres || p.poolFull()) //nolint:errorlint // a wrapped one is a failed dial
}
