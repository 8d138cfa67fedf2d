package redisstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/errtree"
)

var errSentinelsUnclear = errors.New("redisstore: the sentinels have not named the primary, which may be healthy")

// sentinelDials is what a node knows of its client's dials through sentinels.
type sentinelDials struct {
	primary atomic.Pointer[string]        // the address that a dial last connected to
	patient atomic.Bool                   // a dial is under way that outlasts its ping
	gaveUp  atomic.Pointer[sentinelsGone] // the last dial that no sentinel answered
}

// sentinelsGone records that no sentinel answered, so that later pings need not wait
// for go-redis to give up again.
type sentinelsGone struct {
	progress uint64    // of the monitor; a later reply shows that the outage is over
	until    time.Time // by when the next dial should have failed too
}

func (n *node) behindSentinels() bool { return n.client.Options().Addr == "FailoverClient" }

// dialPrimary dials as the client does, and remembers where that has led.
func (n *node) dialPrimary(ctx context.Context) (net.Conn, error) {
	options := n.client.Options()
	conn, err := options.Dialer(ctx, options.Network, options.Addr)
	if err == nil {
		addr := fmt.Sprint(conn.RemoteAddr())
		n.sentinelDials.primary.Store(&addr)
		n.sentinelDials.gaveUp.Store(nil)
	}
	return conn, err
}

// locatePrimary learns the primary's address while it is healthy, since go-redis does not tell.
func (n *node) locatePrimary() {
	ctx, cancel := context.WithTimeout(context.Background(), driver.MaxReplyTimeout)
	defer cancel()
	if conn, err := n.dialPrimary(ctx); err == nil {
		_ = conn.Close()
	}
}

// tracePrimary returns a context for a dial, which sets unanswered while the primary's address
// does not accept the connection. Package net reports to the trace, whatever the protocol.
// That the address has accepted shows nothing: it may be a proxy's, on the way to a sentinel.
func (d *sentinelDials) tracePrimary(ctx context.Context, unanswered *atomic.Bool) context.Context {
	note := func(addr string, value bool) {
		if primary := d.primary.Load(); primary != nil && addr == *primary {
			unanswered.Store(value)
		}
	}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		ConnectStart: func(_, addr string) { note(addr, true) },
		ConnectDone:  func(_, addr string, err error) { note(addr, err != nil) },
	})
}

// greetThroughSentinels greets the primary of a failover client. One silent sentinel can hold
// up that client's dials for minutes, while other processes use the primary or its successor.
// So silence counts as an outage only once the dial has got past the sentinels, or if
// go-redis has just given up on them all.
func (n *node) greetThroughSentinels(ctx context.Context) error {
	dials, options, progress := &n.sentinelDials, n.client.Options(), n.monitor.Progress()
	var pastSentinels atomic.Bool
	dial := func() (net.Conn, error) {
		ctx := dials.tracePrimary(ctx, &pastSentinels)
		taken := dials.patient.Swap(true)
		if !taken {
			defer dials.patient.Store(false)
			ctx = context.WithoutCancel(ctx)
		}
		began := time.Now()
		conn, err := n.dialPrimary(ctx)
		if err == nil {
			pastSentinels.Store(true)
		}
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		if strings.Contains(err.Error(), "all sentinels") {
			// The error may come from OnConnect, which also runs for sentinels. And go-redis before v9.8
			// gives no cause, so that a wrong MasterName or password reads like an outage.
			if options.OnConnect != nil || errors.Unwrap(err) == nil {
				return nil, fmt.Errorf("%w: %w", errSentinelsUnclear, err)
			}
			dials.gaveUp.Store(&sentinelsGone{progress, time.Now().Add(2 * time.Since(began))})
		}
		if options.TLSConfig == nil && hungUp(err) {
			return nil, errors.New("redisstore: the sentinels have hung up") // which is no failed handshake
		}
		return nil, err
	}
	silenceCounts := func() bool {
		gone := dials.gaveUp.Load()
		return pastSentinels.Load() || gone != nil && gone.progress == progress && time.Now().Before(gone.until)
	}
	results := make(chan error, 1)
	go func() { results <- greet(ctx, dial) }()
	select {
	case err := <-results:
		if !errors.Is(err, driver.ErrDown) || !errtree.HasTimeout(err) || silenceCounts() {
			return err
		}
	case <-time.After(pingLimit):
		if silenceCounts() {
			return <-results
		}
	}
	return errSentinelsUnclear
}
