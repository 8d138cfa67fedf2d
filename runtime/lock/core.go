package lock

import (
	"context"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/hook"
)

// core is what the runtime's other packages may do beyond the public API.
// Package internal/core documents its methods.
type core struct{}

func init() { hook.Lock = core{} }

func (core) AcquireMore(ctx context.Context, m *Manager, call Call) (*Hold, error) {
	return m.acquire(ctx, &call, true, nil)
}

func (core) AcquireAndSwap(ctx context.Context, m *Manager, call Call, swap *driver.Swap, undo func(context.Context) error) (*Hold, error) {
	if call.Tx && !m.transactsWithKeys || !call.Tx && !m.keepsRecordsWithKeys {
		return nil, nil
	}
	return m.acquire(ctx, &call, false, &mark{swap, undo})
}

func (core) SwapAndRelease(h *Hold, swap *driver.Swap, finish func() bool, err *error) {
	h.releaseAfter(&outcome{swap, finish}, err)
}

func (core) Transact(h *Hold, swap *driver.Swap, work func(context.Context) error) error {
	return h.transact(swap, work)
}

func (core) CheckTxUsed(h *Hold) bool { return h.checkTxUsed() }

func (core) StoreLater(m *Manager, try func(context.Context) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.enqueue(task{try: try, timeout: driver.MaxReplyTimeout, until: m.now().add(outcomeLimit)}, true)
}

func (core) Fail(ctx context.Context, m *Manager, kind error, name, key string, cause error) error {
	return m.fail(ctx, newError(kind, m.names.intern(name), strings.Clone(key), cause))
}

func (core) Report(ctx context.Context, m *Manager, e Event) { m.report(ctx, e) }
func (core) Records(m *Manager) driver.Records               { return m.records }
func (core) Transactor(m *Manager) driver.Transactor         { return m.transactor }
func (core) WatchdogLease(m *Manager) time.Duration          { return m.watchdogLease }
func (core) InDoubt(h *Hold) bool                            { return h.inDoubt.Load() }

func (core) KeyPrefix(ctx context.Context, m *Manager) (string, error) { return m.keyPrefix(ctx) }

func (core) Lose(m *Manager, key string) bool {
	return m.loseAll(func(l *lease) error {
		if l.key == key {
			return driver.ErrLost
		}
		return nil
	})
}
