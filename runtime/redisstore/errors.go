package redisstore

import (
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// The server's errors that go away by themselves. Before Redis 7, an error inside a
// script has its code in the middle.
var (
	servesNobody = regexp.MustCompile(`\b(LOADING|BUSY|MASTERDOWN|CLUSTERDOWN)\b`)
	temporary    = regexp.MustCompile(servesNobody.String() + `|\b(READONLY|TRYAGAIN|NOREPLICAS|OOM|MISCONF|UNBLOCKED|NOSCRIPT|MOVED|ASK)\b` +
		`|max number of clients|cannot be used with replica|Script killed|non local key`)
)

// turnedAway matches what a server that may serve others says before it closes a new connection.
var turnedAway = regexp.MustCompile(`max number of clients|^-DENIED`)

// infoDenied matches the errors of a server that will not answer INFO, but not those of a
// connection that could not be set up.
var infoDenied = regexp.MustCompile(`(?i)\binfo\b|unknown command`)

// tlsMismatch has the failures of a handshake that are not about the server's certificate.
var tlsMismatch = regexp.MustCompile(`remote error: tls: (.*certificate|handshake failure|protocol version)|does not look like a TLS handshake`)

// fixes has the advice for the other errors. The first match counts.
var fixes = []struct {
	error *regexp.Regexp
	fix   string
}{
	{regexp.MustCompile(`NOAUTH|WRONGPASS|AUTH|invalid password`), "the login failed: check the Redis user and password"},
	{regexp.MustCompile(`NOPERM|ACL failure|user executing the script`), "the Redis user lacks a permission: grant those that docs/redis.md lists"},
	{regexp.MustCompile(`(?s)sentinels.*redis: nil`), "the sentinels know no primary of this name: check the client's MasterName"},
	{regexp.MustCompile(`cluster support disabled`), "this Redis is not a cluster: use redis.NewClient"},
	{regexp.MustCompile(`CROSSSLOT`), `this Redis is sharded behind a proxy: keep all keys in one slot with redisstore.WithPrefix("{lock}:")`},
	{regexp.MustCompile(`DB index|SELECT is not allowed`), "the server has no such database: change the client's DB"},
	{regexp.MustCompile(`(?i)\bwait\b`), "without WAIT a failover can lose a lock: allow WAIT, or accept the risk with redisstore.WithFailoverRisk"},
	{regexp.MustCompile(``), "the server has rejected a command: use Redis 6.2 or later, or Valkey, with Lua scripts enabled"},
}

// classify refuses every error of the server that is not temporary.
func classify(err error) error {
	switch {
	case err == nil || errors.Is(err, driver.ErrRefused):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("redisstore: no connection to Redis in time: " + err.Error()) // the deadline was not the caller's
	case tlsMismatch.MatchString(err.Error()):
		return driver.Refuse("redisstore: the client's TLSConfig does not suit this Redis: check whether the server wants a client certificate or no TLS: %w", err)
	case errors.As(err, new(redis.Error)) && !temporary.MatchString(err.Error()):
		for _, f := range fixes {
			if f.error.MatchString(err.Error()) {
				return driver.Refuse("redisstore: %s: %w", f.fix, err)
			}
		}
	}
	return driver.RefuseBadCertificate(err)
}

// neverSent reports whether err arose before there was a connection to write to.
func neverSent(err error) bool {
	if err == nil {
		return false
	}
	var failed *net.OpError
	return errors.As(err, &failed) && failed.Op == "dial" || strings.Contains(err.Error(), "connection pool timeout")
}

// hungUp reports whether the other side closed a connection.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// redirection returns "MOVED" or "ASK" and the address, if err is one of those.
func redirection(err error) (kind, addr string) {
	if !redis.HasErrorPrefix(err, "MOVED ") && !redis.HasErrorPrefix(err, "ASK ") {
		return "", ""
	}
	words := strings.Fields(err.Error())
	return words[0], words[len(words)-1]
}
