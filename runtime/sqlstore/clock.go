package sqlstore

import (
	"sync/atomic"
	"time"
)

// A clock estimates the database's time, in microseconds since 1970. No lease
// depends on the estimate: it only sets the time after which a delayed insert does nothing.
type clock struct {
	origin time.Time
	offset atomic.Int64
}

func (c *clock) elapsed() int64 { return time.Since(c.origin).Microseconds() }

func (c *clock) observe(now int64) { c.offset.Store(now - c.elapsed()) }

func (c *clock) estimate() int64 { return c.offset.Load() + c.elapsed() }

// leaseMicros converts a lease for the database. It adds two ticks of SQLite's clock, so
// that rounding never ends a lease before the holder expects.
func leaseMicros(lease time.Duration) int64 { return lease.Microseconds() + 2000 }

func fromMicros(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }
