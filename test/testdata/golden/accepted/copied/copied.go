// Package copied has interfaces that tools made from a struct, comments and all.
package copied

import "context"

type Orders struct{ tenant string }

//lock:key=s.tenant+":"+id
func (s *Orders) Cancel(ctx context.Context, id string) error { return nil }

var _, _ = Default(&LockedOrders{}), Custom(&LockedOrders{})
