//go:build unix

package faults_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/test/faults/check"
)

var planted = flag.Bool("faults.planted", false, "run campaigns on workers with planted bugs")

// A bug is a change to the product, made only in a build of the worker.
type bug struct {
	name   string
	start  func(*testing.T) deployment
	breaks check.Rule
	edits  []edit // at most one to a file
}

type edit struct {
	file           string // under runtime
	correct, wrong string
}

var bugs = []bug{
	{"no owner check on release", startVolatileRedis, check.Exclusion, []edit{
		{"redisstore/lua/locks.lua", "redis.pcall('HDEL', KEYS[done + 1], ARGV[done + 6])", "call('DEL', KEYS[done + 1])"},
		{"redisstore/lua/queue.lua", "redis.pcall('HDEL', lock, owner)", "thorough and redis.pcall('HDEL', lock, owner) or call('DEL', lock)"},
	}},
	// Fixed leases keep theirs, or no fault would be needed to show it.
	{"no local deadline", startRedis, check.Exclusion, []edit{
		{"lock/lease.go", "min(end.add(-headStart(length)), ", "min(never, "},
	}},
	{"no replica check", startSentinel, check.Exclusion, []edit{
		{"redisstore/replicas.go", "info.replicas = info.note.awaited(info.facts)", "info.replicas, info.note = 0, note{}"},
	}},
	{"no guard against eviction", startRedis, check.Exclusion, []edit{
		{"redisstore/lua/queue.lua", "not (guarded and has_rivals(", "not (false and has_rivals("},
	}},
	{"no grace after a restart", startVolatileRedis, check.Exclusion, []edit{
		{"redisstore/serverinfo.go", "i.grantsFrom = i.startGrace", ""},
	}},
	{"tokens ignore the clock", startVolatileRedis, check.Fencing, []edit{
		{"redisstore/lua/grant.lua", "+ 1, now_us)", "+ 1, 0)"},
	}},
	{"unknown outcomes run again", startRedis, check.Once, []edit{
		{"idempotency/operation.go", "o.Rerun && ", ""},
	}},
	{"renewals outlast the lease", startRedis, check.Recovery, []edit{
		{"lock/watchdog.go", "Lease: l.wanted(now)", "Lease: 10 * l.wanted(now)"},
	}},
}

// overlay returns a file for go build -overlay that plants the bug.
func (b bug) overlay(t *testing.T) string {
	t.Helper()
	dir, replace := t.TempDir(), map[string]string{}
	for _, e := range b.edits {
		original, err := filepath.Abs(filepath.Join("../../runtime", e.file))
		must(t, err)
		source, err := os.ReadFile(original)
		must(t, err)
		if n := strings.Count(string(source), e.correct); n != 1 {
			t.Fatalf("cannot plant %q: runtime/%s has %q %d times, not once; bring the table of bugs up to date", b.name, e.file, e.correct, n)
		}
		replace[original] = filepath.Join(dir, filepath.Base(original))
		must(t, os.WriteFile(replace[original], []byte(strings.Replace(string(source), e.correct, e.wrong, 1)), 0o600))
	}
	text, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	must(t, err)
	overlay := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}

func TestBugsCanBePlanted(t *testing.T) {
	for _, b := range bugs {
		b.overlay(t)
	}
}

// The campaigns are the ordinary ones, with every fault of the servers once. A
// fault has to meet the right call, so a bug gets up to six of them.
func TestPlantedBugsAreCaught(t *testing.T) {
	if !*planted {
		t.Skip("skipped: takes minutes; make faults runs it")
	}
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			program := buildWorker(t, "-overlay", b.overlay(t))
			caught := false
			for try := uint64(0); try < 6 && !caught; try++ {
				t.Run("campaign", func(t *testing.T) {
					d := b.start(t)
					c := newCampaign(t, d, program, *seed+try)
					violations := c.run(quota{serverFaults: len(d.faults)}).Violations
					violations = slices.DeleteFunc(violations, func(v check.Violation) bool { return v.Rule != b.breaks })
					if caught = len(violations) > 0; caught {
						t.Logf("caught, with %d violations of %s, such as %s", len(violations), b.breaks, violations[0].What)
					}
				})
			}
			if !caught {
				t.Errorf("six campaigns found no violation of %s", b.breaks)
			}
		})
	}
}
