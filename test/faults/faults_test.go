//go:build unix

package faults_test

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/lockgen/lockgen/test/faults/check"
)

var (
	seed       = flag.Uint64("faults.seed", 1, "the seed of the schedules and of the calls")
	full       = flag.Bool("faults.full", false, "run every deployment, with each fault of its servers")
	operations = flag.Int("faults.operations", 5000, "how many calls must succeed, on all deployments together")
	faults     = flag.Int("faults.count", 100, "how many faults must strike, on all deployments together")
)

func init() { logging.Disable() } // go-redis would report every server that is down

func TestCampaign(t *testing.T) {
	program := buildWorker(t)
	rows := make([]row, len(deployments))
	t.Cleanup(func() { writeTable(t.Output(), rows) })
	for i, d := range deployments {
		if !d.short && !*full {
			continue
		}
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			c := newCampaign(t, d.start(t), program, *seed*uint64(len(deployments))+uint64(i))
			q := quota{operations: *operations * d.share / 100, faults: (*faults-1)/len(deployments) + 1, serverFaults: 1}
			if *full {
				q.serverFaults = len(c.faults)
			}
			report := c.run(q)
			c.summarize(t.Output(), report)
			rows[i] = row{d.name, c.progress(), report}

			slices.SortFunc(report.Violations, func(a, b check.Violation) int { return cmp.Compare(a.At, b.At) })
			shown := map[check.Rule]int{}
			for _, v := range report.Violations {
				shown[v.Rule]++
				switch {
				case shown[v.Rule] > 5:
				case v.Rule == check.Recovery: // a stalled machine can delay it
					t.Error(c.explain(v))
				default:
					t.Error("safety violation:", c.explain(v))
				}
			}
			if report.Effects == 0 || report.Replays == 0 || report.TicketsSpent == 0 || report.PermitHolds == 0 {
				t.Error("the history proves too little: it lacks an effect, a replay, a spent ticket or a permit")
			}
		})
	}
}

func (c *campaign) summarize(w io.Writer, r *check.Report) {
	fmt.Fprintf(w, "outcomes: %v\n", r.Outcomes)
	counts := map[string]int{}
	for _, s := range c.strikes {
		counts[s.name]++
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(w, "%4d × %s\n", counts[name], name)
	}
}
