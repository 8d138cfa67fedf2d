// Package core gives the runtime's other packages what they need of a
// [lock.Manager] beyond its public API.
package core

import (
	"context"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/hook"
	"github.com/lockgen/lockgen/runtime/lock"
)

// Lock is implemented in package lock.
var Lock = hook.Lock.(interface {
	// Fail reports a [lock.Error] of the given kind, and returns what the caller
	// should get for it. cause may be nil.
	Fail(ctx context.Context, m *lock.Manager, kind error, name, key string, cause error) error

	// Report tells m's observers and its log of an event.
	Report(ctx context.Context, m *lock.Manager, event lock.Event)

	// Records returns where m keeps idempotency records, or nil.
	Records(m *lock.Manager) driver.Records

	// Transactor returns where m runs tx=true bodies, or nil.
	Transactor(m *lock.Manager) driver.Transactor

	// InDoubt reports that a call nested in h failed with [lock.ErrLost] or
	// [lock.ErrOutcomeUnknown], whatever the body did with that error.
	InDoubt(h *lock.Hold) bool
})
