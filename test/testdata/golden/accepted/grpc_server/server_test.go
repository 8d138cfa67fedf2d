package grpcserver

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func TestWrapperServes(t *testing.T) {
	locks := lock.NewManager(memstore.New(), lock.WithErrorMapper(ToStatus))
	defer locks.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	Register(server, locks)
	go server.Serve(listener)
	defer server.Stop()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client := pb.NewTestServiceClient(conn)

	err = locks.Do(t.Context(), "payload:7", func(context.Context) error {
		_, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseSize: 7})
		if s := status.Convert(err); s.Code() != codes.Aborted || s.Message() != "busy" {
			t.Errorf("on a held key: %v", err)
		}
		_, err = client.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseSize: 8})
		return err
	})
	if err != nil {
		t.Errorf("on a free key: %v", err)
	}
	if _, err := client.EmptyCall(t.Context(), &pb.Empty{}); status.Code(err) != codes.Unimplemented {
		t.Errorf("a method of the embedded server: %v", err)
	}
}
