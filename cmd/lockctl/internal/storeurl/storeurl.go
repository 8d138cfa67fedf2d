// Package storeurl opens a lock store from its URL. None of its errors, nor
// those of the stores that it opens, shows a password.
package storeurl

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Locks is a store that an operator can look into.
type Locks interface {
	driver.Store
	driver.Inspector
}

// Open returns the store at address, and what to close afterwards. It does not
// wait for a connection, except to log in to etcd.
func Open(address string) (Locks, io.Closer, error) {
	address = strings.TrimSpace(address)
	if path, ok := strings.CutPrefix(address, "sqlite:"); ok {
		return openSQLite(strings.TrimPrefix(path, "//"))
	}
	u, err := parse(address)
	if err != nil {
		return nil, nil, err
	}
	switch u.Scheme {
	case "redis", "rediss", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster":
		return openRedis(u)
	case "postgres", "postgresql":
		return openPostgres(u)
	case "mysql":
		return openMySQL(u)
	case "zk", "zks":
		return openZooKeeper(u)
	case "etcd", "etcds":
		return openEtcd(u)
	}
	return nil, nil, errScheme
}

var (
	errScheme = errors.New("a store's URL starts with redis://, redis+sentinel://, redis+cluster:// (each also as rediss), " +
		"postgres://, mysql://, sqlite:, zk://, zks://, etcd:// or etcds://")
	errMalformed = errors.New("the URL is malformed: check its port, and percent-encode any / ? # @ % ; or space in a password or parameter")
)

// parse returns errors of its own, because those of url.Parse quote the address.
func parse(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		return nil, errScheme
	}
	u, err := url.Parse(address)
	// A bare / ? or # ends the host early. Part of the password would then be taken
	// for a port, path or parameter, and be quoted in some later error.
	if err != nil || strings.Contains(address, "#") || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, errMalformed
	}
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return nil, errMalformed
	}
	return u, nil
}

// take removes a parameter that is meant for lockctl, and not for the client
// library that gets the rest of the URL.
func take(u *url.URL, name string) (value string, present bool) {
	query := u.Query()
	value, present = query.Get(name), query.Has(name)
	query.Del(name)
	u.RawQuery = query.Encode()
	return value, present
}

func takeBool(u *url.URL, name string) (bool, error) {
	text, present := take(u, name)
	value, err := strconv.ParseBool(text)
	if present && err != nil {
		return false, fmt.Errorf("the URL's %s must be true or false", name)
	}
	return value, nil
}
