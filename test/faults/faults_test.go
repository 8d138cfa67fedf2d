//go:build unix

package faults_test

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/lockgen/lockgen/test/faults/check"
	"github.com/lockgen/lockgen/test/faults/history"
)

var (
	seed       = flag.Uint64("faults.seed", 1, "the seed of the schedules and of the calls")
	operations = flag.Int("faults.operations", 2000, "how many calls must succeed, on all deployments together")
	faults     = flag.Int("faults.count", 24, "how many faults must strike, on all deployments together")
)

func init() { logging.Disable() } // go-redis would report every server that is down

func TestCampaign(t *testing.T) {
	program := buildWorker(t)
	for i, d := range deployments {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			c := newCampaign(t, d.start(t), program, *seed*uint64(len(deployments))+uint64(i))
			share := *faults / len(deployments)
			report := c.run(quota{operations: *operations * d.share / 100, faults: share, serverFaults: max(share/8, 1)})
			c.summarize(t.Output(), report)

			slices.SortFunc(report.Violations, func(a, b check.Violation) int { return cmp.Compare(a.At, b.At) })
			shown := map[check.Rule]int{}
			for _, v := range report.Violations {
				if shown[v.Rule]++; shown[v.Rule] <= 5 {
					t.Error(c.explain(v))
				}
			}
			if report.Effects == 0 || report.Replays == 0 {
				t.Error("no request was both run and replayed, so the history proves too little")
			}
		})
	}
}

func (c *campaign) summarize(w io.Writer, r *check.Report) {
	p := c.progress()
	fmt.Fprintf(w, "seed %d: %d operations, %d faults (%d of servers), %d violations\n",
		*seed, p.operations, p.faults, p.serverFaults, len(r.Violations))
	fmt.Fprintf(w, "outcomes: %v\n", r.Outcomes)
	fmt.Fprintf(w, "%d effects, %d replays, %d writes refused for their tokens\n", r.Effects, r.Replays, r.RefusedByTokens)
	fmt.Fprintf(w, "excused: %d paused holders\n", r.ExcusedPaused)
	fmt.Fprintf(w, "for docs/guarantees.md: | %s | %d | %d | %d | %d | %d | %d | %d | %d |\n", path.Base(c.t.Name()),
		p.operations, p.faults, p.serverFaults, r.Outcomes[history.Lost], r.RefusedByTokens, r.ExcusedPaused, r.Effects, len(r.Violations))
	counts := map[string]int{}
	for _, s := range c.strikes {
		counts[s.name]++
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(w, "%4d × %s\n", counts[name], name)
	}
}
