// Package orders has the methods that need locks.
package orders

import "context"

// Service takes payments.
type Service struct{}

// Pay pays for an order.
//
//lock:key="order:"+id fail="busy"
func (s *Service) Pay(ctx context.Context, id string) (status string, err error) {
	return "paid", nil
}
