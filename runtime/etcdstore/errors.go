package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/lockgen/lockgen/runtime/driver"
)

var errClosed = driver.Refuse("etcdstore: the etcd client is closed: close it after the lock manager")

// refusals has the advice for each error that no retry cures.
var refusals = map[error]string{
	rpctypes.ErrNoSpace:          "etcd is full: compact and defragment it, run etcdctl alarm disarm, and set --auto-compaction-retention",
	rpctypes.ErrCorrupt:          "etcd has found its data corrupt: see etcdctl alarm list",
	rpctypes.ErrUserEmpty:        "etcd requires a login: set the client's Username and Password",
	rpctypes.ErrAuthFailed:       "etcd rejects the login: check the client's Username and Password",
	rpctypes.ErrPermissionDenied: "etcd denies access: give the user a role with readwrite permission on the store's prefix",
	rpctypes.ErrTooManyOps:       "etcd allows too few operations: set --max-txn-ops to at least its default of 128",
	rpctypes.ErrRequestTooLarge:  "etcd allows too small a request: set --max-request-bytes to at least its default of 1.5 MiB",
}

// classify turns the errors of a wrong set-up into refusals. gRPC keeps only the
// text of some.
func classify(err error) error {
	err = driver.RefuseBadCertificate(err)
	if !driver.Retryable(err) {
		return err
	}
	for known, advice := range refusals {
		if errors.Is(rpctypes.Error(err), known) {
			return driver.Refuse("etcdstore: %s: %w", advice, err)
		}
	}
	switch {
	case strings.Contains(err.Error(), "tls: "):
		return driver.Refuse("etcdstore: the TLS handshake failed: check the client's TLS settings and its certificate: %w", err)
	case strings.Contains(err.Error(), "message larger than max"):
		return driver.Refuse("etcdstore: a message is too large: raise the client's MaxCallSendMsgSize and MaxCallRecvMsgSize, or etcd's --max-request-bytes: %w", err)
	}
	return err
}

// ping serves the [driver.Monitor].
func (s *Store) ping(ctx context.Context) error {
	// gRPC waits up to two minutes before it dials a server again.
	own := s.client.ActiveConnection()
	own.ResetConnectBackoff()
	ctx = clientv3.WithRequireLeader(ctx)

	// With grpc.WithBlock a dial never says why it fails, so an expired certificate would
	// look like silence. A connection that has failed gives the reason at once.
	if own.GetState() == connectivity.TransientFailure {
		if err := classify(s.quorumRead(ctx, own)); errors.Is(err, driver.ErrRefused) {
			return err
		}
	}
	return driver.PingAll(ctx, s.client.Endpoints(), s.pingMember)
}

// pingMember uses a new connection, since the client's may be stuck, or may still
// report a failure that has passed.
func (s *Store) pingMember(ctx context.Context, endpoint string) error {
	conn, err := s.client.Dial(endpoint)
	if err == nil {
		defer conn.Close()
		err = s.quorumRead(ctx, conn)
	}
	err = classify(err)
	if !driver.Retryable(err) {
		return err
	}
	text := status.Convert(err).Message()
	dialFailed, unavailable := strings.Contains(text, "while dialing"), status.Code(err) == codes.Unavailable
	switch {
	case errors.Is(err, context.DeadlineExceeded), dialFailed && (strings.Contains(text, "i/o timeout") || strings.Contains(text, "deadline exceeded")):
		return driver.Down(fmt.Errorf("%s: %w: %s", endpoint, os.ErrDeadlineExceeded, text)) // so the monitor pings again
	case dialFailed, unavailable && strings.HasPrefix(text, "etcdserver: "):
		return driver.Down(fmt.Errorf("%s: %s", endpoint, text))
	case unavailable: // a healthy server does the same to a client that has TLS wrong
		return fmt.Errorf("%s closed the connection: check that both sides agree on TLS: %s", endpoint, text)
	}
	return err
}

// quorumRead returns nil if the member behind conn can answer a read that needs a quorum.
func (s *Store) quorumRead(ctx context.Context, conn *grpc.ClientConn) error {
	_, err := etcdserverpb.NewKVClient(conn).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(s.prefix + reservedDir)})
	if status.Code(err) == codes.PermissionDenied {
		return nil // a client with a namespace may use only keys that this read cannot know
	}
	return err
}
