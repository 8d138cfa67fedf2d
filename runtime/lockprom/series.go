package lockprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockgen/lockgen/runtime/lock"
)

// buckets reach from a free key on a local Redis to a long job. The thresholds
// of the alerts, 1 s and 10 s, are bucket bounds, so that no interpolation decides an alert.
var buckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

var eventCounters = map[lock.EventKind]prometheus.CounterOpts{
	lock.Renewed:        {Name: "dist_lock_watchdog_renew_total", Help: "Leases extended by the watchdog."},
	lock.Lost:           {Name: "dist_lock_lost_total", Help: "Keys lost before their call ended."},
	lock.ReleaseFailed:  {Name: "dist_lock_release_failure_total", Help: "Releases whose first try failed."},
	lock.Skipped:        {Name: "dist_lock_skipped_total", Help: "Jobs skipped because their key was busy."},
	lock.FellBack:       {Name: "dist_lock_fallback_total", Help: "Fallbacks run without the lock because the store was down. Each also counts as a failure with the reason unavailable."},
	lock.Replayed:       {Name: "dist_lock_replay_total", Help: "Repeated requests answered with a stored result."},
	lock.OutcomeUnknown: {Name: "dist_lock_outcome_unknown_total", Help: "Attempts that may or may not have had their effect."},
	lock.TxUnused:       {Name: "dist_lock_tx_unused_total", Help: "Bodies of tx=true that ended without having used their transaction."},
}

// A counter cannot show an event that comes before its first scrape, or one that
// brings a restarted process back to its old count. These two events must not be
// missed, so they have a timestamp as well.
var eventTimes = map[lock.EventKind]prometheus.GaugeOpts{
	lock.Lost:           {Name: "dist_lock_last_lost_timestamp_seconds", Help: "When a key was last lost, or 0."},
	lock.OutcomeUnknown: {Name: "dist_lock_last_outcome_unknown_timestamp_seconds", Help: "When an outcome last became unknown, or 0."},
}

const reasonOther lock.Reason = "other"

var reasons = []lock.Reason{
	"busy", "canceled", "unavailable", "lost", "closed", "bad_key", "upgrade",
	"refused", "key_reused", "outcome_unknown", "no_result", "bad_ticket", reasonOther,
}

// vectors are the metrics that events update, for all names.
type vectors struct {
	acquire, hold *prometheus.HistogramVec
	failures      *prometheus.CounterVec
	holdFailures  *prometheus.CounterVec
	events        map[lock.EventKind]*prometheus.CounterVec
	times         map[lock.EventKind]*prometheus.GaugeVec
}

func newVectors() vectors {
	byName := []string{"name"}
	v := vectors{
		acquire: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "dist_lock_acquire_duration_seconds",
			Help:    "How long calls waited for their keys, whether or not they got them.",
			Buckets: buckets,
		}, byName),
		hold: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "dist_lock_hold_duration_seconds",
			Help:    "How long finished calls held their keys.",
			Buckets: buckets,
		}, byName),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "dist_lock_failure_total",
			Help: "Calls that failed because of their lock, record or ticket.",
		}, []string{"name", "reason"}),
		holdFailures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "dist_lock_hold_failure_total",
			Help: "Calls that got their keys, and then failed or were skipped. Each also counts as a hold.",
		}, byName),
		events: map[lock.EventKind]*prometheus.CounterVec{},
		times:  map[lock.EventKind]*prometheus.GaugeVec{},
	}
	for kind, opts := range eventCounters {
		v.events[kind] = prometheus.NewCounterVec(opts, byName)
	}
	for kind, opts := range eventTimes {
		v.times[kind] = prometheus.NewGaugeVec(opts, byName)
	}
	return v
}

func (v vectors) all() []prometheus.Collector {
	all := []prometheus.Collector{v.acquire, v.hold, v.failures, v.holdFailures}
	for _, counters := range v.events {
		all = append(all, counters)
	}
	for _, gauges := range v.times {
		all = append(all, gauges)
	}
	return all
}

// series are one name's part of the vectors.
type series struct {
	label         string
	acquire, hold prometheus.Observer
	failures      map[lock.Reason]prometheus.Counter
	holdFailures  prometheus.Counter
	events        map[lock.EventKind]prometheus.Counter
	times         map[lock.EventKind]prometheus.Gauge
}

// newSeries starts every counter of a name at zero. One that first appeared at
// 1, with the first loss, would show no increase.
func (v vectors) newSeries(label string) *series {
	s := &series{
		label:        label,
		acquire:      v.acquire.WithLabelValues(label),
		hold:         v.hold.WithLabelValues(label),
		failures:     map[lock.Reason]prometheus.Counter{},
		holdFailures: v.holdFailures.WithLabelValues(label),
		events:       map[lock.EventKind]prometheus.Counter{},
		times:        map[lock.EventKind]prometheus.Gauge{},
	}
	for _, reason := range reasons {
		s.failures[reason] = v.failures.WithLabelValues(label, string(reason))
	}
	for kind, counters := range v.events {
		s.events[kind] = counters.WithLabelValues(label)
	}
	for kind, gauges := range v.times {
		s.times[kind] = gauges.WithLabelValues(label)
	}
	return s
}

func (s *series) failure(reason lock.Reason) prometheus.Counter {
	if counter, ok := s.failures[reason]; ok {
		return counter
	}
	return s.failures[reasonOther]
}
