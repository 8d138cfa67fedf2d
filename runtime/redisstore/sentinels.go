package redisstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/errtree"
)

var errSentinelsUnclear = errors.New("redisstore: the sentinels have not named the primary, which may be healthy")

// sentinelDials is what a node knows of its client's dials through sentinels.
type sentinelDials struct {
	patient  atomic.Bool            // a dial is under way that outlasts its ping
	failedAt atomic.Uint64          // 1 + the monitor's progress when a dial last showed an outage
	primary  atomic.Pointer[string] // the address of the last open connection that failed
}

// notePrimary remembers where a connection led, if err is the failure of an open one.
func (d *sentinelDials) notePrimary(err error) {
	var failed *net.OpError
	if errors.As(err, &failed) && failed.Op != "dial" && failed.Addr != nil {
		addr := failed.Addr.String()
		d.primary.Store(&addr)
	}
}

// triedPrimary reports whether a dial that has timed out was one to the primary.
// go-redis before v9.8 returns a sentinel's timeout in the same way.
func (d *sentinelDials) triedPrimary(err error) bool {
	var failed *net.OpError
	primary := d.primary.Load()
	return primary != nil && errors.As(err, &failed) && failed.Addr != nil && failed.Addr.String() == *primary
}

// greetThroughSentinels greets the primary of a failover client. One silent sentinel can
// hold up that client's dials for a minute, while other processes use the primary or its
// successor. go-redis does not show whom a dial waits for. So silence counts as an outage
// only if the dial has connected, or if one has failed in the end and nothing has replied since.
func (n *node) greetThroughSentinels(ctx context.Context) error {
	dials, options, progress := &n.sentinelDials, n.client.Options(), n.monitor.Progress()+1
	var connected atomic.Bool // to the primary, whose silence is then no sentinel's
	dial := func() (net.Conn, error) {
		ctx := ctx
		taken := dials.patient.Swap(true)
		if !taken {
			defer dials.patient.Store(false)
			ctx = context.WithoutCancel(ctx)
		}
		conn, err := options.Dialer(ctx, options.Network, options.Addr)
		connected.Store(err == nil)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		triedAll := strings.Contains(err.Error(), "all sentinels")
		// The error may come from OnConnect, which also runs for sentinels. And go-redis before v9.8
		// gives no cause, so that a wrong MasterName or password reads like an outage.
		if triedAll && (options.OnConnect != nil || errors.Unwrap(err) == nil) {
			return nil, fmt.Errorf("%w: %w", errSentinelsUnclear, err)
		}
		if triedAll || !errtree.HasTimeout(err) || dials.triedPrimary(err) {
			dials.failedAt.Store(progress)
		}
		if options.TLSConfig == nil && hungUp(err) {
			return nil, errors.New("redisstore: the sentinels have hung up") // which is no failed handshake
		}
		return nil, err
	}
	results := make(chan error, 1)
	go func() { results <- greet(ctx, dial) }()
	select {
	case err := <-results:
		if !errors.Is(err, driver.ErrDown) || !errtree.HasTimeout(err) || dials.failedAt.Load() == progress {
			return err
		}
	case <-time.After(pingLimit):
		if connected.Load() || dials.failedAt.Load() == progress {
			return <-results
		}
	}
	return errSentinelsUnclear
}
