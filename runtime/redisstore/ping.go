package redisstore

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// ping asks about a key, since a cluster that is down still answers PING.
func (n *node) ping(ctx context.Context) error {
	// The first dial through sentinels takes a dozen round trips. If they are far,
	// the monitor would take that for an outage.
	limited, cancel, options := ctx, func() {}, n.client.Options()
	viaSentinels := options.Addr == "FailoverClient"
	if viaSentinels && n.monitor.Progress() == 0 && time.Since(n.firstPing()) < driver.MaxReplyTimeout {
		limited, cancel = context.WithTimeout(ctx, 1500*time.Millisecond)
	}
	defer cancel()
	result, err := driver.Call(limited, func() (error, error) {
		err := n.onOwnConnection(ctx, func(conn *ownConnection) error { return conn.Exists(ctx, n.store.scope.fence).Err() })
		return pingResult(err, func() (net.Conn, error) {
			conn, err := options.Dialer(ctx, options.Network, options.Addr)
			if viaSentinels && options.TLSConfig == nil && hungUp(err) {
				return nil, errors.New("the sentinels have hung up") // which is no failed handshake
			}
			return conn, err
		}), nil
	})
	if err != nil {
		return errors.New("it is too early to tell whether the sentinels are down or far away")
	}
	return result
}

// ping stands in for that of the nodes until they are known. It dials first, since
// go-redis would try several times before it reports a dial error.
func (c *cluster) ping(ctx context.Context) error {
	options := c.client.Options()
	dialer := options.Dialer
	if dialer == nil {
		dialer = redis.NewDialer(&redis.Options{TLSConfig: options.TLSConfig, DialTimeout: options.DialTimeout})
	}
	dial := func() (conn net.Conn, err error) {
		err = errors.New("the cluster client has no address")
		for i := 0; i < len(options.Addrs) && err != nil; i++ {
			conn, err = dialer(ctx, "tcp", options.Addrs[i])
		}
		return conn, err
	}
	conn, err := dial()
	if err == nil {
		_ = conn.Close()
		err = c.loadMap()
	}
	return pingResult(err, dial)
}

// pingResult puts an error in the terms of [driver.NewMonitor].
func pingResult(err error, dial func() (net.Conn, error)) error {
	if kind, _ := redirection(err); err == nil || kind != "" {
		return nil
	}
	if hungUp(err) {
		if why := whyHungUp(dial); why != nil {
			return why
		}
	}
	classified := classify(err)
	if errors.Is(classified, driver.ErrRefused) || errors.As(err, new(redis.Error)) && !servesNobody.MatchString(err.Error()) {
		return classified
	}
	return driver.Down(err)
}

// whyHungUp finds out why a server has closed a new connection, since go-redis drops
// the reason. It returns an error if the server turns this client away and may serve
// others, and nil for what looks like a proxy with nothing behind it.
func whyHungUp(dial func() (net.Conn, error)) error {
	try := func(talk func(net.Conn) error) error {
		conn, err := dial()
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		return talk(conn)
	}
	var answer string
	var connected bool // the TLS handshake, if any, is over
	err := classify(try(func(conn net.Conn) (err error) {
		if secure, ok := conn.(*tls.Conn); ok {
			if err := secure.Handshake(); err != nil { // a custom dialer may leave it to the first write
				return err
			}
		}
		connected = true
		_, _ = io.WriteString(conn, "*1\r\n$4\r\nPING\r\n") // it may have spoken and hung up already
		answer, err = bufio.NewReader(conn).ReadString('\n')
		return err
	}))
	switch {
	case errors.Is(err, driver.ErrRefused):
		return err
	case err == nil && !servesNobody.MatchString(answer):
		return fmt.Errorf("a new connection to Redis is told %q", strings.Trim(answer, "-+\r\n"))
	case !hungUp(err):
		return nil
	case !connected && !neverSent(err): // the dial got past TCP
		// A proxy with nothing behind it may do the same. But a full server has live
		// holders, and a fallback must not run beside them.
		return fmt.Errorf("the server closes new connections before the TLS handshake, as Redis does when it has reached maxclients: %w", err)
	}
	// No certificate has this name, so the handshake ends as soon as one is shown.
	err = try(func(conn net.Conn) error { return tls.Client(conn, &tls.Config{ServerName: "invalid"}).Handshake() })
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return driver.Refuse("this Redis speaks TLS, so set the client's TLSConfig")
	}
	return nil
}

// explain classifies the failure of a request. If the server has hung up and has never
// answered, a ping may find out why.
func explain(ctx context.Context, monitor *driver.Monitor, err error) error {
	if hungUp(err) && monitor.Progress() == 0 {
		ctx, cancel := context.WithTimeout(ctx, driver.DeadlineGrace/2)
		defer cancel()
		if why := monitor.Check(ctx); why != nil && ctx.Err() == nil && !errors.Is(why, driver.ErrDown) {
			return why
		}
	}
	return classify(err)
}
