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
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// pingLimit ends a wait that proves nothing, before the monitor takes it for an outage.
const pingLimit = 1500 * time.Millisecond

var errSpeaksTLS = driver.Refuse("redisstore: this Redis speaks TLS: set the client's TLSConfig")

type dialFunc func() (net.Conn, error)

func (n *node) ping(ctx context.Context) error {
	return pingInTwoSteps(ctx, n.greet, func() error {
		// It asks about a key, since a cluster that is down still answers PING.
		return n.onOwnConnection(ctx, func(conn *ownConnection) error { return conn.Exists(ctx, n.store.scope.fence).Err() })
	})
}

// ping stands in for that of the nodes until they are known.
func (c *cluster) ping(ctx context.Context) error {
	return pingInTwoSteps(ctx, c.greet, c.loadMap)
}

// pingInTwoSteps is a ping for [driver.NewMonitor]. First greet finds out whether Redis
// can be reached. Then ask logs in and sends a command. The login runs the application's
// code, such as a credentials provider, which may fail or hang while Redis is healthy.
// So in the second step only Redis's own reply can show that it is down.
func pingInTwoSteps(ctx context.Context, greet func(context.Context) error, ask func() error) error {
	limited, cancel := context.WithTimeout(ctx, pingLimit)
	defer cancel()
	if err := greet(ctx); err != nil {
		return err
	}
	_, err := driver.Call(limited, func() (struct{}, error) { return struct{}{}, ask() })
	switch moved, _ := redirection(err); {
	case err == nil || moved != "":
		return nil
	case errors.As(err, new(redis.Error)) && servesNobody.MatchString(err.Error()):
		return driver.Down(err)
	case limited.Err() != nil:
		return errors.New("redisstore: Redis answers a ping, but the client has not got ready in time")
	}
	return classify(err)
}

func (n *node) greet(ctx context.Context) error {
	if n.behindSentinels() {
		return n.greetThroughSentinels(ctx)
	}
	options := n.client.Options()
	return greetHost(ctx, options, options.Addr)
}

// greet tries all seeds at once. go-redis tries one at a time, so a silent seed holds it up.
func (c *cluster) greet(ctx context.Context) error {
	all := c.client.Options()
	options := &redis.Options{Network: "tcp", Dialer: all.Dialer, TLSConfig: all.TLSConfig, DialTimeout: all.DialTimeout}
	if options.Dialer == nil {
		options.Dialer = redis.NewDialer(options)
	}
	return driver.PingAll(ctx, all.Addrs, func(ctx context.Context, addr string) error { return greetHost(ctx, options, addr) })
}

// greetHost tries a host by its name and, at the same time, by each of its IP addresses.
// A dial by name tries one address at a time, so a silent one holds it up.
func greetHost(ctx context.Context, options *redis.Options, hostPort string) error {
	greetAt := func(ctx context.Context, addr string) error {
		return greet(ctx, func() (net.Conn, error) { return options.Dialer(ctx, options.Network, addr) })
	}
	host, port, _ := net.SplitHostPort(hostPort) // a Unix socket has no host
	greetIP := func(ctx context.Context, ip string) error {
		switch err := greetAt(ctx, net.JoinHostPort(ip, port)); {
		case errors.Is(err, driver.ErrRefused) && !errors.Is(err, errSpeaksTLS):
			return nil // the server is there, and its certificate need not name the IP address
		case errors.Is(err, syscall.EADDRNOTAVAIL) && strings.Contains(ip, ":"):
			return driver.ErrDown // this machine has no IPv6; for IPv4 the same error means a lack of ports
		default:
			return err
		}
	}
	byName := func(ctx context.Context) error { return greetAt(ctx, hostPort) }
	byIP := func(ctx context.Context) error {
		ips, _ := net.DefaultResolver.LookupHost(ctx, host) // a custom dialer may use names that DNS does not know
		if len(ips) < 2 {
			return driver.ErrDown // which leaves the verdict to the dial by name
		}
		return driver.PingAll(ctx, ips, greetIP)
	}
	type way = func(context.Context) error
	return driver.PingAll(ctx, []way{byName, byIP}, func(ctx context.Context, greet way) error { return greet(ctx) })
}

// greet sends PING on a new connection, without go-redis and without a login. A reply
// that asks for the password shows as well as any other that the server is there.
func greet(ctx context.Context, dial dialFunc) error {
	var reply string
	var connected bool // the TLS handshake, if any, is over
	err := withConnection(ctx, dial, func(conn net.Conn) (err error) {
		if secure, ok := conn.(*tls.Conn); ok {
			if err := secure.Handshake(); err != nil { // a custom dialer may leave it to the first write
				return err
			}
		}
		connected = true
		_, _ = io.WriteString(conn, "*1\r\n$4\r\nPING\r\n") // the server may have spoken and hung up already
		reply, err = bufio.NewReader(conn).ReadString('\n')
		return err
	})
	if err == nil {
		err = fmt.Errorf("redisstore: a new connection is told %q", strings.Trim(reply, "-+\r\n"))
		switch {
		case servesNobody.MatchString(reply):
			return driver.Down(err)
		case turnedAway.MatchString(reply):
			return err
		}
		return nil
	}
	switch classified := classify(err); {
	case errors.Is(classified, driver.ErrRefused), errors.As(err, new(redis.Error)), errors.Is(err, errSentinelsUnclear):
		return classified
	case !hungUp(err):
	case !connected && !neverSent(err): // the dial got past TCP
		// A proxy with nothing behind it may do the same. But a full server has live
		// holders, and a fallback must not run beside them.
		return fmt.Errorf("redisstore: the server closes new connections before the TLS handshake, as Redis does when it has reached maxclients: %w", err)
	case speaksTLS(ctx, dial):
		return errSpeaksTLS
	}
	return driver.Down(err)
}

func speaksTLS(ctx context.Context, dial dialFunc) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// No certificate has this name, so the handshake ends as soon as one is shown.
	err := withConnection(ctx, dial, func(conn net.Conn) error { return tls.Client(conn, &tls.Config{ServerName: "invalid"}).Handshake() })
	return errors.As(err, new(*tls.CertificateVerificationError))
}

// withConnection calls talk with a new connection, which it closes early if ctx ends.
func withConnection(ctx context.Context, dial dialFunc, talk func(net.Conn) error) error {
	conn, err := dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	return talk(conn)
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
