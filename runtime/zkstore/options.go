package zkstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
)

// An Option changes a default of [Connect].
type Option func(*config)

type config struct {
	session session.Config
	root    string // without a trailing slash, so "" for the top
	acl     []zk.ACL
}

// WithRoot sets the path that holds the keys: the key "order:7" is locked at
// root/order:7. The default is "/lockgen". Missing nodes of it are created.
func WithRoot(root string) Option {
	return func(c *config) { c.root = root }
}

// WithSessionTimeout sets how long the keys of a crashed process stay taken.
// The default is 30 s. The server moves it into its own range, normally 2 to 20
// ticks, and the store goes by the shorter of the two.
func WithSessionTimeout(timeout time.Duration) Option {
	return func(c *config) { c.session.Timeout = timeout }
}

// WithDigest logs in with ZooKeeper's digest scheme, and makes the nodes that
// the store creates accessible to that user alone.
func WithDigest(user, password string) Option {
	return func(c *config) {
		c.session.Digest = []byte(user + ":" + password)
		c.acl = zk.DigestACL(zk.PermAll, user, password)
	}
}

// WithDialer sets how connections are made. For TLS, pass the DialContext method
// of a [crypto/tls.Dialer].
func WithDialer(dial func(ctx context.Context, network, addr string) (net.Conn, error)) Option {
	return func(c *config) { c.session.Dial = dial }
}

const (
	minSessionTimeout = 100 * time.Millisecond
	maxSessionTimeout = 24 * time.Hour
)

func configure(addrs []string, options []Option) (config, error) {
	c := config{
		session: session.Config{Timeout: 30 * time.Second, Dial: new(net.Dialer).DialContext},
		root:    "/lockgen",
		acl:     zk.WorldACL(zk.PermAll),
	}
	for _, option := range options {
		option(&c)
	}

	if len(addrs) == 0 {
		return c, errors.New("no server address")
	}
	c.session.Addrs = zk.FormatServers(addrs)
	for i, addr := range c.session.Addrs {
		if !isAddress(addr) {
			return c, fmt.Errorf("address %q is not one host or host:port (list servers one by one, and give a path to WithRoot)", addrs[i])
		}
	}
	if t := c.session.Timeout; t < minSessionTimeout || t > maxSessionTimeout {
		return c, fmt.Errorf("session timeout %v is not between %v and %v", t, minSessionTimeout, maxSessionTimeout)
	}
	if c.session.Dial == nil {
		return c, errors.New("the dialer is nil")
	}
	if err := checkRoot(c.root); err != nil {
		return c, err
	}
	c.root = strings.TrimSuffix(c.root, "/")
	return c, nil
}

func isAddress(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || host == "" || strings.ContainsAny(host, ",/ ") {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}
