package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Ping is the ping of a [driver.Monitor]. It asks every server on a connection of
// its own, because a session may be stuck on one server while the others serve.
func (c Config) Ping(ctx context.Context) (err error) {
	results := make(chan error, len(c.Addrs))
	for _, addr := range c.Addrs {
		go func() { results <- c.pingServer(ctx, addr) }()
	}
	for range c.Addrs {
		if result := <-results; result == nil {
			return nil
		} else if err == nil || errors.Is(err, driver.ErrDown) {
			err = result // the ensemble is down only if every server is
		}
	}
	return err
}

// pingServer sends srvr, the one four-letter command that a server always allows.
func (c Config) pingServer(ctx context.Context, addr string) error {
	conn, err := c.dial(ctx, addr)
	if err != nil {
		return driver.Down(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = io.WriteString(conn, "srvr") // the read fails too
	status, err := io.ReadAll(io.LimitReader(conn, 4096))
	switch {
	case bytes.Contains(status, []byte("not currently serving")), bytes.Contains(status, []byte("Mode: read-only")):
		return driver.Down(fmt.Errorf("%s has no quorum", addr))
	case bytes.Contains(status, []byte("Mode: ")):
		return nil
	}
	return errors.Join(fmt.Errorf("%s takes connections but gives no status: check TLS and maxClientCnxns", addr), err)
}
