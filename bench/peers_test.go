package bench

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/test/testserver"
)

var chartFile = flag.String("chart", "", "write a chart of BenchmarkPeers to this SVG file")

// BenchmarkPeers prints a table per workload, and how lockgen meets its targets.
// It times itself, so run it with -benchtime=1x.
func BenchmarkPeers(b *testing.B) {
	server := testserver.StartRedis(b)
	field := slices.Concat([]contender{lockgen}, peers, startRedisson(b))
	var panels []panel
	for _, event := range []struct {
		workload
		limit   contender
		targets []target
	}{
		{workloadA, bareCommands(defaults), []target{{callP50, 1.1, true}, {roundTrips, 2, false}, {allocs, 25, false}}},
		{workloadB, bareCommands(pipelined), []target{{perSecond, 1.8, true}}},
		{workloadC0, localQueue, []target{{perSecond, 10, true}}},
		{workloadC1, localQueue, []target{{perSecond, 2, true}, {waitP99, 0.25, true}, {leastShare, 0.5, false}}},
		{workloadD, localQueue, []target{{handOff, 0.85, true}, {waitP99, 1.0 / 3, true}}},
	} {
		b.Run(event.name, func(b *testing.B) {
			contenders := append(slices.Clone(field), event.limit)
			if event.workload == workloadA {
				countRoundTrips(server.Client(b), contenders)
			}
			standings := race(b, event.workload, delayed(b, server.Addr, event.rtt), contenders)
			var figures []figure
			for _, t := range event.targets {
				figures = append(figures, t.figure)
			}
			printTable(event.workload, standings, figures...)
			for _, t := range event.targets {
				printVerdict(t, standings)
				if t.relative {
					panels = append(panels, panel{event.workload, t.figure, standings})
				}
			}
			if event.hot && noLock.measure(b, workloadC1, "", 50*time.Millisecond).Faults == 0 {
				b.Error("the check for exclusion passed a run without a lock")
			}
		})
	}
	if *chartFile != "" {
		check(b, os.WriteFile(*chartFile, []byte(chart(panels)), 0o644))
	}
}

// countRoundTrips has the Go contenders count the replies that Redis writes.
func countRoundTrips(admin *redis.Client, contenders []contender) {
	for i, c := range contenders {
		if c.open == nil {
			continue
		}
		contenders[i].measure = func(tb testing.TB, w workload, addr string, d time.Duration) result {
			r := c.measure(tb, w, addr, d)
			in := c.open(tb, addr)
			defer in.close()
			w.drive(tb, []instance{in}, d/100)
			before := serverStat(tb, admin, "total_writes_processed")
			calls := len(w.drive(tb, []instance{in}, d/10)[0].waits)
			r.RoundTrips = (serverStat(tb, admin, "total_writes_processed") - before - 1) / float64(calls)
			return r
		}
	}
}

func serverStat(tb testing.TB, admin *redis.Client, name string) float64 {
	value, err := strconv.ParseFloat(admin.InfoMap(tb.Context(), "stats").Item("Stats", name), 64)
	check(tb, err)
	return value
}

func TestEveryContenderExcludes(t *testing.T) {
	addr := delayed(t, testserver.StartRedis(t).Addr, time.Millisecond)
	small := workload{instances: 2, callers: 2, hot: true, body: time.Millisecond}
	for _, c := range append([]contender{lockgen, localQueue}, peers...) {
		if r := c.measure(t, small, addr, 100*time.Millisecond); r.Faults > 0 {
			t.Errorf("%s: %d faults", c.name, r.Faults)
		}
	}
	if noLock.measure(t, workloadC1, "", time.Second/2).Faults == 0 {
		t.Error("the check for exclusion passed a run without a lock")
	}
}
