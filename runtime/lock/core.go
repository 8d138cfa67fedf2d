package lock

import (
	"context"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/hook"
)

// core is what the runtime's other packages may do beyond the public API.
// Package internal/core documents its methods.
type core struct{}

func init() { hook.Lock = core{} }

func (core) Fail(ctx context.Context, m *Manager, kind error, name, key string, cause error) error {
	return m.fail(ctx, newError(kind, name, key, cause))
}

func (core) Report(ctx context.Context, m *Manager, e Event) { m.report(ctx, e) }
func (core) Records(m *Manager) driver.Records               { return m.records }
func (core) Transactor(m *Manager) driver.Transactor         { return m.transactor }
func (core) InDoubt(h *Hold) bool                            { return h.inDoubt.Load() }
