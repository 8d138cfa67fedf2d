// Package logic does not import the interface that it implements.
package logic

import "context"

type Server struct{}

func (s *Server) Ship(ctx context.Context, id string) error { return nil }

func (s *Server) ShipAll(ctx context.Context, ids []string) error { return s.Ship(ctx, ids[0]) }
