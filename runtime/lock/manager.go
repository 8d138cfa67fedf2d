package lock

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A Manager takes locks in one store for a whole process. It is safe for
// concurrent use, and runs no goroutine while it is idle.
type Manager struct {
	store                driver.Store
	batcher              driver.Batcher // the store, if it is one
	records              driver.Records
	transactor           driver.Transactor
	keepsRecordsWithKeys bool // the batcher is also the store of records
	transactsWithKeys    bool // the batcher is also the transactor
	watchdogLease        time.Duration
	observers            []Observer
	tracers              []Tracer
	namespace            func(context.Context) string
	mapper               func(*Error) error
	log                  eventLog
	epoch                time.Time
	wallClock            func() time.Time // time.Now, but for tests
	names                nameTable
	waiterPool           sync.Pool

	// mu guards what follows, and every mutable field of holds, frames and
	// leases. It is never held across a call to a store or an observer.
	mu         sync.Mutex
	calls      *Hold             // list of the calls that wait or run
	writers    map[string]*lease // per key, the local writer that others queue behind
	readers    map[string]*lease // per key, the latest read lease that local readers may share
	watchdog   watchdog
	releases   sharedTimeout
	shortWaits sharedTimeout
	background background
	work       int // calls, and workers of the background queue
	closed     bool
	drained    chan struct{} // closed after Close, when the last call and background task have ended
}

// An Option configures a [Manager].
type Option func(*Manager)

// WithWatchdogLease sets the lease that the watchdog keeps, 30 s by default.
// It is how long a crashed holder blocks its key. Renewals come every third.
func WithWatchdogLease(d time.Duration) Option {
	return func(m *Manager) { m.watchdogLease = d }
}

// WithObserver adds an observer, such as lockprom's. It may be given many times.
func WithObserver(o Observer) Option {
	return func(m *Manager) { m.observers = append(m.observers, o) }
}

// WithLogger sets where losses, failed releases and outages are logged, in
// place of slog's default logger.
func WithLogger(logger *slog.Logger) Option {
	return func(m *Manager) { m.log.logger = logger }
}

// WithErrorMapper turns every [Error] into the application's own just before a
// call returns it. If mapper returns nil, the call returns the Error itself.
func WithErrorMapper(mapper func(*Error) error) Option {
	return func(m *Manager) { m.mapper = mapper }
}

// WithRecords keeps idempotency records in another store than the locks.
func WithRecords(records driver.Records) Option {
	return func(m *Manager) { m.records = records }
}

// WithTransactions names the SQL store in which tx=true bodies run.
func WithTransactions(transactor driver.Transactor) Option {
	return func(m *Manager) { m.transactor = transactor }
}

// NewManager returns a manager that keeps its locks in store.
func NewManager(store driver.Store, opts ...Option) *Manager {
	if store == nil {
		panic("lock: NewManager needs a store, such as memstore.New()")
	}
	m := &Manager{
		store:         store,
		watchdogLease: 30 * time.Second,
		log:           eventLog{budgets: map[string]logBudget{}},
		epoch:         time.Now(),
		wallClock:     time.Now,
		writers:       map[string]*lease{},
		readers:       map[string]*lease{},
		drained:       make(chan struct{}),
	}
	m.batcher, _ = store.(driver.Batcher)
	m.records, _ = store.(driver.Records)
	for _, opt := range opts {
		opt(m)
	}
	// Comparing values of a type that cannot be compared would panic.
	if m.batcher != nil && reflect.ValueOf(store).Comparable() {
		m.keepsRecordsWithKeys, m.transactsWithKeys = any(m.records) == any(store), any(m.transactor) == any(store)
	}
	for _, o := range m.observers {
		if tracer, ok := o.(Tracer); ok {
			m.tracers = append(m.tracers, tracer)
		}
		if attacher, ok := o.(Attacher); ok {
			attacher.Attach(m)
		}
	}
	return m
}

// Close fails waiting and future calls with [ErrClosed], and returns at once.
// Running calls keep their keys until they end, and calls made with their
// contexts still work. A stored result is still replayed, as that takes no lock.
// A leader's context ends. The store stays open.
func (m *Manager) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	for h := m.calls; h != nil; h = h.next {
		if h.state == waiting && !h.nested || h.leader {
			h.closed = true
			h.cancel(ErrClosed)
		}
	}
	m.closeIfDrained()
	return nil
}

// Shutdown closes the manager, and waits until its calls have ended, their keys
// are released and their outcomes are stored, or until ctx ends.
func (m *Manager) Shutdown(ctx context.Context) error {
	if err := m.Close(); err != nil {
		return err
	}
	select {
	case <-m.drained:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// finishWork ends one unit of m.work. The caller holds m.mu.
func (m *Manager) finishWork() {
	m.work--
	m.closeIfDrained()
}

func (m *Manager) closeIfDrained() {
	if !m.closed || m.work > 0 {
		return
	}
	select {
	case <-m.drained:
	default:
		m.watchdog.stop()
		close(m.drained)
	}
}
