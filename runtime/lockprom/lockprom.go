// Package lockprom exports what lock managers do as Prometheus metrics.
//
// Every metric is labelled by the call's name, and none by its key unless
// [WithKeys] asks for it. docs/monitoring.md lists them; monitoring/ has alerts
// and a dashboard.
package lockprom

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockgen/lockgen/runtime/driver/printable"
	"github.com/lockgen/lockgen/runtime/internal/holds"
	"github.com/lockgen/lockgen/runtime/lock"
)

// Names are meant to be constants. If they are built from data by mistake,
// those beyond maxNames share one label, so that memory and series stay bounded.
const (
	maxNames     = 500
	overflowName = "(other)"
)

// Metrics is a [lock.Observer] and a [prometheus.Collector]. Any number of
// managers may share one. It allocates only on the first call of each name.
type Metrics struct {
	withKeys bool
	vectors  vectors
	tracker  *holds.Tracker

	mu     sync.Mutex                         // for writers of byName
	byName atomic.Pointer[map[string]*series] // copied on write
}

// An Option configures [Metrics].
type Option func(*Metrics)

// WithKeys labels the ten longest holds by their keys, in place of their ranks.
// Keys may be personal data, and each that makes the list is a new series.
func WithKeys() Option {
	return func(m *Metrics) { m.withKeys = true }
}

// New returns metrics to give to [lock.WithObserver] and to register with
// Prometheus.
func New(opts ...Option) *Metrics {
	m := &Metrics{vectors: newVectors(), tracker: holds.NewTracker()}
	m.byName.Store(&map[string]*series{})
	for _, opt := range opts {
		opt(m)
	}
	return m
}

// Attach implements [lock.Attacher].
func (m *Metrics) Attach(manager *lock.Manager) { m.tracker.Attach(manager) }

// Observe implements [lock.Observer].
func (m *Metrics) Observe(_ context.Context, e lock.Event) {
	s := m.seriesOf(e.Name)
	if e.Held && !e.Leader { // a leader's holds are not counted
		s.holdFailures.Inc()
	}
	switch {
	case e.Leader && (e.Kind == lock.Acquired || e.Kind == lock.Released):
		// A leader waits and holds for days, which must not set off the alerts on time.
	case e.Kind == lock.Acquired:
		s.acquire.Observe(e.Duration.Seconds())
	case e.Kind == lock.Released:
		s.hold.Observe(e.Duration.Seconds())
		m.tracker.Finished(e.Name, e.Key, e.Duration)
	case e.Kind == lock.Failed:
		// Failed waits count too. Otherwise a key that no call gets would look fast.
		if e.Duration > 0 && !e.Leader {
			s.acquire.Observe(e.Duration.Seconds())
		}
		s.failure(e.Reason).Inc()
	default:
		if counter, ok := s.events[e.Kind]; ok {
			counter.Inc()
		}
		if gauge, ok := s.times[e.Kind]; ok {
			gauge.SetToCurrentTime()
		}
	}
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range m.vectors.all() {
		c.Describe(ch)
	}
	m.describeGauges(ch)
}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(ch chan<- prometheus.Metric) {
	// The gauges go first, since they create the series of a name whose first call
	// still waits, and that name's counters belong in this scrape too.
	m.collectGauges(ch)
	for _, c := range m.vectors.all() {
		c.Collect(ch)
	}
}

func (m *Metrics) seriesOf(name string) *series {
	if s := m.find(name); s != nil {
		return s
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.find(name); s != nil {
		return s
	}
	byName := maps.Clone(*m.byName.Load())
	if len(byName) >= maxNames {
		name = overflowName
	}
	byName[name] = m.vectors.newSeries(printable.Format(name))
	m.byName.Store(&byName)
	return byName[name]
}

func (m *Metrics) find(name string) *series {
	byName := *m.byName.Load()
	if s, ok := byName[name]; ok || len(byName) < maxNames {
		return s
	}
	return byName[overflowName]
}
