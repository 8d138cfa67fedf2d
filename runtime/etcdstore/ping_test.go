package etcdstore_test

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/test/bufconn"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/etcdstore"
)

type emptyKV struct {
	etcdserverpb.UnimplementedKVServer
}

func (*emptyKV) Range(context.Context, *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	return new(etcdserverpb.RangeResponse), nil
}

// This test is here so that it also runs on the oldest client. The newest ignores grpc.WithBlock.
func TestPingWhoseDialFails(t *testing.T) {
	const always = time.Hour
	blocking := []grpc.DialOption{grpc.WithBlock()}
	for _, c := range []struct {
		name    string
		options []grpc.DialOption
		failure error
		lasts   time.Duration
		want    error
	}{
		{"dialer's own timeout", nil, os.ErrDeadlineExceeded, 200 * time.Millisecond, nil},
		{"blocking, closed port", blocking, syscall.ECONNREFUSED, always, driver.ErrDown},
		{"blocking, with the reason", []grpc.DialOption{grpc.WithReturnConnectionError()}, syscall.ECONNREFUSED, always, driver.ErrDown},
		{"blocking, expired certificate", blocking, x509.CertificateInvalidError{Reason: x509.Expired}, always, driver.ErrRefused},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			listener, server := bufconn.Listen(1<<16), grpc.NewServer()
			etcdserverpb.RegisterKVServer(server, new(emptyKV))
			go func() { _ = server.Serve(listener) }() // ends with Stop
			defer server.Stop()

			var failsUntil atomic.Int64
			conns := make(chan net.Conn, 100)
			dial := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				if time.Now().UnixNano() < failsUntil.Load() {
					return nil, c.failure
				}
				conn, err := listener.DialContext(ctx)
				conns <- conn
				return conn, err
			})
			client, err := clientv3.New(clientv3.Config{Endpoints: []string{"127.0.0.1:1"}, DialTimeout: time.Second, DialOptions: append(c.options, dial)})
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()

			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			own := client.ActiveConnection()
			own.Connect() // the newest client dials only on demand
			first := <-conns
			failsUntil.Store(time.Now().Add(always).UnixNano())
			_ = first.Close() // it is only a pipe
			for own.GetState() != connectivity.TransientFailure && ctx.Err() == nil {
				own.Connect()
				time.Sleep(time.Millisecond)
			}
			failsUntil.Store(time.Now().Add(c.lasts).UnixNano())
			if err := etcdstore.New(client).Monitor("k").Check(ctx); !errors.Is(err, c.want) {
				t.Errorf("got error %v, want %v", err, c.want)
			}
		})
	}
}
