package lockprom

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockgen/lockgen/runtime/driver/printable"
)

// The gauges are read from the managers at each scrape, so they cost calls
// nothing and cannot drift.
var (
	heldDesc    = prometheus.NewDesc("dist_lock_held", "Keys held now, not counting re-entry and leaders.", []string{"name"}, nil)
	waitingDesc = prometheus.NewDesc("dist_lock_waiting", "Calls waiting for their keys now.", []string{"name"}, nil)
	leaderDesc  = prometheus.NewDesc("dist_lock_leader", "Keys on which this process is the leader now.", []string{"name"}, nil)
	oldestDesc  = prometheus.NewDesc("dist_lock_oldest_hold_age_seconds", "Age of the oldest running hold, or 0.", []string{"name"}, nil)

	longestByRankDesc = newLongestDesc("rank")
	longestByKeyDesc  = newLongestDesc("key")
)

func newLongestDesc(label string) *prometheus.Desc {
	return prometheus.NewDesc("dist_lock_longest_hold_seconds",
		"The ten keys held longest, now or in the last ten minutes.", []string{"name", "state", label}, nil)
}

func (m *Metrics) longestDesc() *prometheus.Desc {
	if m.withKeys {
		return longestByKeyDesc
	}
	return longestByRankDesc
}

func (m *Metrics) describeGauges(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{heldDesc, waitingDesc, leaderDesc, oldestDesc, m.longestDesc()} {
		ch <- desc
	}
}

// activity is what the calls of one name are doing.
type activity struct {
	held, waiting, leading int
	oldest                 time.Duration
}

func (m *Metrics) collectGauges(ch chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}

	calls := m.tracker.Calls()
	activities := map[*series]activity{}
	for _, call := range calls {
		s := m.seriesOf(call.Name)
		a := activities[s]
		switch {
		case call.Waiting:
			a.waiting++
		case call.Lost:
		case call.Leader:
			a.leading += len(call.Keys)
		default:
			// A call that re-entered can outlive the outer one, and keep the key.
			a.oldest = max(a.oldest, call.Age)
			if !call.Reentered {
				a.held += len(call.Keys)
			}
		}
		activities[s] = a
	}
	for _, s := range *m.byName.Load() {
		a := activities[s]
		gauge(heldDesc, float64(a.held), s.label)
		gauge(waitingDesc, float64(a.waiting), s.label)
		gauge(leaderDesc, float64(a.leading), s.label)
		gauge(oldestDesc, a.oldest.Seconds(), s.label)
	}

	for i, hold := range m.tracker.Longest(calls) {
		state, which := "released", strconv.Itoa(i+1)
		if hold.Running {
			state = "held"
		}
		if m.withKeys {
			which = printable.Format(hold.Key)
		}
		gauge(m.longestDesc(), hold.Duration.Seconds(), m.seriesOf(hold.Name).label, state, which)
	}
}
