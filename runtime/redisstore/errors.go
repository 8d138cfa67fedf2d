package redisstore

import (
	"errors"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

var errSilent = errors.New("no answer from Redis")

// neverSent reports whether err arose before there was a connection to write to.
func neverSent(err error) bool {
	if err == nil {
		return false
	}
	var failed *net.OpError
	return errors.As(err, &failed) && failed.Op == "dial" || strings.Contains(err.Error(), "connection pool timeout")
}

// redirection returns the address in a MOVED or ASK error, whichever kind names.
func redirection(kind string, err error) (addr string, ok bool) {
	if !redis.HasErrorPrefix(err, kind+" ") {
		return "", false
	}
	text := err.Error()
	return text[strings.LastIndexByte(text, ' ')+1:], true
}

// refusalOf marks the errors that only a change of the set-up cures.
func refusalOf(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for _, denial := range [...]string{"NOPERM", "NOAUTH", "WRONGPASS", "ACL failure", "user executing the script"} {
		if strings.Contains(text, denial) {
			return driver.Refuse("the Redis user is not allowed what locks need: %w", err)
		}
	}
	if strings.Contains(text, "cluster support disabled") {
		return driver.Refuse("this Redis is not a cluster, so use redis.NewClient: %w", err)
	}
	return err
}
