package grpc

import (
	"context"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/lockgen/lockgen/examples/frameworks/api"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/locktest"
)

func TestTheLockApplies(t *testing.T) {
	locks := locktest.New(t, lock.WithErrorMapper(ToStatus))
	client := serve(t, locks.Manager)
	expect := func(id string, code codes.Code, message string) {
		t.Helper()
		_, err := client.Pay(t.Context(), &api.PayRequest{OrderId: id})
		if s := status.Convert(err); s.Code() != code || s.Message() != message {
			t.Errorf("order %q: got %v, want %v %q", id, err, code, message)
		}
	}

	locks.Busy("order:7")
	expect("7", codes.Aborted, "busy")
	expect("8", codes.OK, "")
	expect(strings.Repeat("9", 2000), codes.InvalidArgument, lock.ErrBadKey.Error())
	locks.Lose("order:8")
	expect("8", codes.Internal, lock.ErrLost.Error())
	locks.Down()
	expect("8", codes.Unavailable, lock.ErrUnavailable.Error())
}

// serve starts the service in memory.
func serve(t *testing.T, locks *lock.Manager) api.OrdersClient {
	server, listener := grpc.NewServer(), bufconn.Listen(1<<16)
	Register(server, locks)
	go func() { _ = server.Serve(listener) }() // a failure shows in the calls
	t.Cleanup(server.Stop)

	conn, err := grpc.NewClient("passthrough:memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return api.NewOrdersClient(conn)
}
