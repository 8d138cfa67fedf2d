//go:build unix

package faults_test

import (
	"cmp"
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
	needs  string // the fault of the servers that shows it, if only one does
	edits  []edit
}

type edit struct {
	file           string // under runtime
	correct, wrong string
}

var bugs = []bug{
	{"no owner check on release", startVolatileRedis, check.Exclusion, "", []edit{
		{"redisstore/lua/locks.lua", "redis.pcall('HDEL', KEYS[done + 1], ARGV[done + 6])", "call('DEL', KEYS[done + 1])"},
		{"redisstore/lua/queue.lua", "redis.pcall('HDEL', lock, owner)", "any_trace and redis.pcall('HDEL', lock, owner) or call('DEL', lock)"},
	}},
	// Fixed leases keep theirs, or no fault would be needed to show it.
	{"no local deadline", startRedis, check.Exclusion, "", []edit{
		{"lock/lease.go", "min(end.add(-safetyMargin(length)), ", "min(never, "},
	}},
	{"no replica check", startSentinel, check.Once, "crash a primary that is ahead of its replicas", []edit{
		{"redisstore/replicas.go", "if writes && info.replicas > 0 {", "if false {"},
	}},
	{"no protection against eviction", startRedis, check.Exclusion, "evict every key with a TTL, ten times", []edit{
		{"redisstore/lua/queue.lua", "not (backup and backup.has_rivals(", "not (false and backup.has_rivals("},
	}},
	{"no grace after a restart", startVolatileRedis, check.Exclusion, "crash the server back to its last snapshot", []edit{
		{"redisstore/serverinfo.go", "i.grantsFrom = i.startGrace", ""},
	}},
	{"tokens ignore the clock", startVolatileRedis, check.Fencing, "crash the server and lose all data", []edit{
		{"redisstore/lua/grant.lua", "micros, 'PX', FENCE_TTL, 'GET') or 0) + 1, now_us)", "'0', 'PX', FENCE_TTL, 'GET') or 0) + 1, 0)"},
		{"redisstore/lua/grant.lua", "reserve or token > now_us", "true"},
		{"redisstore/lua/queue.lua", "+ 1, now_us)", "+ 1, 0)"},
	}},
	{"unknown outcomes run again", startRedis, check.Once, "", []edit{
		{"idempotency/operation.go", "o.Rerun && ", ""},
	}},
	{"renewals outlast the lease", startRedis, check.Recovery, "", []edit{
		{"lock/watchdog.go", "Lease: l.wanted(now)", "Lease: 10 * l.wanted(now)"},
	}},
	{"a permit too many", startPostgres, check.Permits, "", []edit{
		{"driver/driver.go", "holders < r.Permits", "holders <= r.Permits"},
	}},
	{"atleast ends at half time", startRedis, check.AtLeast, "", []edit{
		{"lock/acquire.go", "now.add(atLeast)", "now.add(atLeast/2)"},
	}},
	{"a spent ticket serves again", startRedis, check.Tickets, "", []edit{
		{"idempotency/ticket.go", "current.Revision == spent.Revision", "current.State == spent.State"},
	}},
	{"tickets expire early", startRedis, check.Tickets, "", []edit{
		{"idempotency/ticket.go", "record, validFor)", "record, validFor/10000)"},
	}},
	{"a busy key runs the fallback", startRedis, check.Fallback, "", []edit{
		{"lock/failure.go", "case down && errors.Is(kind, ErrUnavailable):", "case down, call.Fallback && errors.Is(kind, ErrBusy):"},
	}},
	{"Shutdown does not wait", startRedis, check.Shutdown, "", []edit{
		{"lock/manager.go", "!m.closed || m.work > 0", "!m.closed"},
	}},
	{"the joined handle bypasses the transaction", startMariaDB, check.Once, "", []edit{
		{"sqlstore/joined.go", "scope = txscope.Joined(ctx, c.store.db)", "if bypassed := txscope.Joined(ctx, c.store.db); bypassed != nil { bypassed.Rely() }"},
	}},
	{"pgxstore's joined handle bypasses it", startPgx, check.Once, "", []edit{
		{"pgxstore/db.go", "return &tx{scope: scope}\n\t}\n\treturn db.pool", "scope.Rely()\n\t}\n\treturn db.pool"},
	}},
	{"commits do not wait for the standby", startStandby, check.Once, "crash a primary that is ahead of its standby", []edit{
		{"sqlstore/statements/postgres.sql", "'synchronous_commit', 'off', true", "'synchronous_commit', 'off', false"},
	}},
	{"keys have other names than in the last release", mixed(startDurableRedis), check.Exclusion, "", []edit{
		{"redisstore/keys.go", "key := req.Key\n", "key := req.Key + \".\"\n"},
	}},
}

// overlay returns a file for go build -overlay that plants the bug.
func (b bug) overlay(t *testing.T) string {
	t.Helper()
	dir, replace := t.TempDir(), map[string]string{}
	for _, e := range b.edits {
		original, err := filepath.Abs(filepath.Join("../../runtime", e.file))
		must(t, err)
		source, err := os.ReadFile(cmp.Or(replace[original], original))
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

// The campaigns are the ordinary ones, but end as soon as the bug shows. A fault
// has to meet the right call, so a bug gets up to six of them.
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
					violations := b.campaign(t, program, *seed+try)
					caught = len(violations) > 0
					if caught {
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

// campaign returns the violations of the rule that the bug breaks.
func (b bug) campaign(t *testing.T, program string, seed uint64) []check.Violation {
	d := b.start(t)
	q := quota{serverFaults: len(d.faults), until: b.breaks}
	if b.breaks == check.Recovery {
		q.serverFaults = 1 // only the end of a campaign shows it
	}
	if b.needs != "" {
		d.faults = slices.DeleteFunc(d.faults, func(f fault[*campaign]) bool { return f.name != b.needs })
		if len(d.faults) == 0 {
			t.Fatalf("the deployment has no fault %q", b.needs)
		}
	}
	return newCampaign(t, d, program, seed).run(q).Of(b.breaks)
}
