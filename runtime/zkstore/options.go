package zkstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// An Option changes a default of [Connect].
type Option func(*config)

type config struct {
	addrs   []string // each host:port
	root    string   // without a trailing slash, so "" for the top
	timeout time.Duration
	dialer  func(ctx context.Context, network, addr string) (net.Conn, error)
	digest  []byte // user:password, or nil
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
	return func(c *config) { c.timeout = timeout }
}

// WithDigest logs in with ZooKeeper's digest scheme, and makes the nodes that
// the store creates accessible to that user alone.
func WithDigest(user, password string) Option {
	return func(c *config) { c.digest, c.acl = []byte(user+":"+password), zk.DigestACL(zk.PermAll, user, password) }
}

// WithDialer sets how connections are made. For TLS, pass the DialContext method
// of a [crypto/tls.Dialer].
func WithDialer(dial func(ctx context.Context, network, addr string) (net.Conn, error)) Option {
	return func(c *config) { c.dialer = dial }
}

const minSessionTimeout, maxSessionTimeout = 100 * time.Millisecond, 24 * time.Hour

func configure(addrs []string, options []Option) (config, error) {
	c := config{addrs: zk.FormatServers(addrs), root: "/lockgen", timeout: 30 * time.Second}
	c.dialer, c.acl = new(net.Dialer).DialContext, zk.WorldACL(zk.PermAll)
	for _, option := range options {
		option(&c)
	}
	switch bad := slices.IndexFunc(c.addrs, isBadAddress); {
	case len(addrs) == 0:
		return c, errors.New("no server address")
	case bad >= 0:
		return c, fmt.Errorf("address %q is not one host or host:port (list servers one by one, and give a path to WithRoot)", addrs[bad])
	case c.timeout < minSessionTimeout || c.timeout > maxSessionTimeout:
		return c, fmt.Errorf("session timeout %v is not between %v and %v", c.timeout, minSessionTimeout, maxSessionTimeout)
	case c.dialer == nil:
		return c, errors.New("the dialer is nil")
	}
	err := checkRoot(c.root)
	c.root = strings.TrimSuffix(c.root, "/")
	return c, err
}

func isBadAddress(addr string) bool {
	host, port, _ := net.SplitHostPort(addr) // both are empty after an error
	_, err := strconv.ParseUint(port, 10, 16)
	return err != nil || host == "" || strings.ContainsAny(host, ",/ ")
}
