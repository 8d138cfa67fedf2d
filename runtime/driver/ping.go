package driver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"
)

// pingGrace is how long PingAll waits for a server that serves, once another has given an unclear answer.
const pingGrace = 200 * time.Millisecond

// PingAll is the ping of a [Monitor] whose store is a quorum of servers. It asks all
// of them at once. The store serves if any of them does, and is down only if each is.
func PingAll[Server any](ctx context.Context, servers []Server, ping func(context.Context, Server) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, len(servers))
	for _, server := range servers {
		go func() { results <- ping(ctx, server) }()
	}
	var down, unclear error
	var graceOver <-chan time.Time
	for range servers {
		select {
		case <-graceOver:
			return unclear
		case err := <-results:
			switch {
			case err == nil:
				return nil
			case errors.Is(err, ErrDown) && !isOutOfSockets(err):
				down = errors.Join(down, err)
			case unclear == nil:
				// To wait for a dead host would make the monitor take the silence for an outage.
				unclear, graceOver = err, time.After(pingGrace)
			}
		}
	}
	return cmp.Or(unclear, down)
}

// isOutOfSockets reports whether err says that this machine cannot open another
// connection. It goes by the text, since gRPC keeps nothing else of the error.
func isOutOfSockets(err error) bool {
	return err != nil && slices.ContainsFunc([]error{syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL}, func(cause error) bool {
		return errors.Is(err, cause) || strings.Contains(err.Error(), cause.Error())
	})
}
