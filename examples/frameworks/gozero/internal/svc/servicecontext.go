// Package svc has what all logic objects share.
package svc

import (
	"github.com/lockgen/lockgen/examples/frameworks/gozero/internal/orders"
	"github.com/lockgen/lockgen/runtime/lock"
)

// ServiceContext is made once, in main.
type ServiceContext struct {
	Orders *orders.LockedService
}

// NewServiceContext wraps the service.
func NewServiceContext(locks *lock.Manager) *ServiceContext {
	return &ServiceContext{
		Orders: orders.NewLockedService(&orders.Service{}, locks),
	}
}
