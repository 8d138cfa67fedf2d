package storeurl

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/etcdstore"
)

// ErrLogin marks an error of [Open] that comes from the server. Its other errors mean a bad URL.
var ErrLogin = errors.New("cannot log in")

func openEtcd(u *url.URL) (_ Locks, _ io.Closer, err error) {
	config := clientv3.Config{Endpoints: strings.Split(u.Host, ","), DialTimeout: driver.MaxReplyTimeout, Logger: zap.NewNop()}
	config.Username = u.User.Username()
	config.Password, _ = u.User.Password()
	var opts []etcdstore.Option
	if prefix, present := take(u, "prefix"); present {
		opts = append(opts, etcdstore.WithPrefix(prefix))
	}
	if u.Scheme == "etcds" {
		if config.TLS, err = takeTLS(u); err != nil {
			return nil, nil, err
		}
	}
	if u.RawQuery != "" || strings.Trim(u.Path, "/") != "" || u.Host == "" {
		return nil, nil, errors.New("an etcd URL has hosts and no path, and takes only prefix and, with etcds://, tls_ca, tls_cert and tls_key")
	}
	client, err := clientv3.New(config)
	if errors.Is(err, rpctypes.ErrAuthFailed) {
		err = driver.Refuse("%w", err)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w to etcd at %s: %w", ErrLogin, u.Host, err)
	}
	return etcdstore.New(client, opts...), client, nil
}
