package storeurl

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/redisstore"
)

func openRedis(u *url.URL) (Locks, io.Closer, error) {
	var opts []redisstore.Option
	if prefix, present := take(u, "prefix"); present {
		opts = append(opts, redisstore.WithPrefix(prefix))
	}
	for name, option := range map[string]redisstore.Option{
		"redisson":         redisstore.WithRedisson(),
		"eviction_risk":    redisstore.WithEvictionRisk(),
		"failover_risk":    redisstore.WithFailoverRisk(),
		"managed_failover": redisstore.WithManagedFailover(),
		"record_loss_risk": redisstore.WithRecordLossRisk(),
	} {
		on, err := takeBool(u, name)
		if err != nil {
			return nil, nil, err
		}
		if on {
			opts = append(opts, option)
		}
	}
	client, err := redisClient(u)
	if err != nil {
		return nil, nil, err
	}
	return redisstore.New(client, opts...), client, nil
}

func redisClient(u *url.URL) (redis.UniversalClient, error) {
	var topology string
	u.Scheme, topology, _ = strings.Cut(u.Scheme, "+")
	var secure *tls.Config
	if u.Scheme == "rediss" {
		var err error
		if secure, err = takeTLS(u); err != nil {
			return nil, err
		}
	}
	addCertificates := func(config *tls.Config) {
		if config != nil {
			config.RootCAs, config.Certificates = secure.RootCAs, secure.Certificates
		}
	}

	switch topology {
	case "sentinel":
		o, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, err
		}
		if o.MasterName == "" {
			return nil, errors.New("a Sentinel URL needs ?master_name=NAME")
		}
		if o.RouteByLatency || o.RouteRandomly || o.ReplicaOnly {
			return nil, errors.New("locks need the primary: drop route_by_latency, route_randomly and replica_only from the URL")
		}
		// Each dial asks all the sentinels, so the default of five would wait 25 s on silent ones.
		o.DialerRetries = cmp.Or(o.DialerRetries, 1)
		addCertificates(o.TLSConfig)
		return redis.NewFailoverClient(o), nil
	case "cluster":
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		addCertificates(o.TLSConfig)
		return redis.NewClusterClient(o), nil
	}
	o, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, err
	}
	addCertificates(o.TLSConfig)
	return redis.NewClient(o), nil
}
