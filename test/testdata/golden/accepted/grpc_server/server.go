// Package grpcserver locks a method of a real gRPC server. It is a module of
// its own, so that gRPC stays out of lockgen's go.mod.
package grpcserver

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/lockgen/lockgen/runtime/lock"
)

type Server struct {
	pb.UnimplementedTestServiceServer
}

//lock:key="payload:"+req.ResponseSize wait=0 fail="busy"
func (s *Server) UnaryCall(ctx context.Context, req *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{}, nil
}

//lock:key="upload" ctx=stream.Context()
func (s *Server) StreamingInputCall(stream pb.TestService_StreamingInputCallServer) error {
	return stream.SendAndClose(&pb.StreamingInputCallResponse{})
}

func Register(server *grpc.Server, locks *lock.Manager) {
	pb.RegisterTestServiceServer(server, NewLockedServer(&Server{}, locks))
}

// ToStatus is for lock.WithErrorMapper.
func ToStatus(err *lock.Error) error {
	switch {
	case errors.Is(err, lock.ErrBusy):
		return status.Error(codes.Aborted, err.Error())
	case errors.Is(err, lock.ErrBadKey):
		return status.Error(codes.InvalidArgument, "a required field is missing")
	case errors.Is(err, lock.ErrUnavailable):
		return status.Error(codes.Unavailable, "try again later")
	}
	return status.Error(codes.Internal, "internal error")
}
