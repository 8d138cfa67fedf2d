// Package api is the service that the gRPC and Kratos examples serve. After a
// change to orders.proto, run this in its folder:
//
//	protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. orders.proto
package api
