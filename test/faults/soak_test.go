//go:build unix

package faults_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lockgen/lockgen/test/faults/workload"
)

var soak = flag.Duration("faults.soak", 0, "how long the soak lasts, at the least")

// The slower stores get fewer keys, so that all six fit on two cores at once.
var soaks = []struct {
	name  string
	start func(*testing.T) deployment
	keys  int64
}{
	{"memstore", func(*testing.T) deployment { return deployment{} }, 1_000_000},
	{"redis", startRedis, 1_000_000},
	{"postgres", startPostgres, 50_000},
	{"mariadb", startMariaDB, 50_000},
	{"zookeeper", startZooKeeper, 50_000},
	{"etcd", startEtcd, 50_000},
}

// A gauge is something that must not grow with the number of keys.
type gauge struct {
	name   string
	noise  int64 // how much it may differ with the calls that happen to be under way
	values []int64
}

func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("skipped: takes ten minutes; make soak runs it")
	}
	program := buildWorker(t)
	for _, s := range soaks {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			d, began := s.start(t), time.Now()
			p, err := startProcess(program, workload.Config{Target: d.target, KeyEvery: *soak / time.Duration(s.keys)}, t.Output())
			must(t, err)
			defer func() { must(t, p.kill()) }()

			heap, goroutines := &gauge{name: "heap in KiB", noise: 256}, &gauge{name: "goroutines", noise: 16}
			size := &gauge{name: "store size", noise: s.keys / 200} // records last 5 s, so their number follows the pace
			var now workload.Sample
			for time.Since(began) < *soak || now.Keys < s.keys {
				time.Sleep(*soak / 200)
				answer, err := p.ask(workload.Measure)
				must(t, err)
				if answer.Sample.Failures > s.keys/1000 {
					t.Fatalf("too many calls fail: %+v", answer.Sample)
				}
				now = answer.Sample
				heap.values, goroutines.values = append(heap.values, now.Heap>>10), append(goroutines.values, now.Goroutines)
				if d.size != nil {
					n, err := d.size()
					must(t, err)
					size.values = append(size.values, n)
				}
			}
			t.Logf("%d keys in %v; %d calls failed", now.Keys, time.Since(began).Round(time.Second), now.Failures)
			for _, g := range []*gauge{heap, goroutines, size} {
				g.checkFlat(t)
			}

			must(t, p.tell(workload.Shutdown))
			if d.leftovers != nil {
				must(t, d.awaitEmpty())
			}
		})
	}
}

// checkFlat compares the troughs of the second and the last quarter, the first
// being the warm-up. Peaks come and go with load and pruning, while a leak lifts
// the troughs: a steady one to three times their height.
func (g *gauge) checkFlat(t *testing.T) {
	quarter := len(g.values) / 4
	if quarter == 0 {
		return
	}
	early, late := g.values[quarter:2*quarter], g.values[3*quarter:]
	span := func(values []int64) string { return fmt.Sprintf("%d to %d", slices.Min(values), slices.Max(values)) }
	t.Logf("%s: %s in the second quarter, %s in the last", g.name, span(early), span(late))
	if slices.Min(late) > slices.Min(early)*3/2+g.noise {
		t.Errorf("%s has grown: %v", g.name, g.values)
	}
}
