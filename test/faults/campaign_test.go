//go:build unix

package faults_test

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/test/faults/check"
	"github.com/lockgen/lockgen/test/faults/history"
	"github.com/lockgen/lockgen/test/faults/workload"
)

const fleetSize = 4

// A quota says when a campaign has done enough: once it has reached all of these.
type quota struct {
	operations   int // calls that succeeded
	faults       int
	serverFaults int

	// until, if set, ends the campaign as soon as that rule seems to be broken.
	until check.Rule
}

// A campaign is one run of workers and faults on one deployment.
type campaign struct {
	t *testing.T
	deployment
	seed    uint64
	history *history.File
	clients []*client
	events  []history.Event
	done    int // operations among the events

	mu      sync.Mutex
	strikes []strike
}

// A strike is a fault that has happened.
type strike struct {
	name     string
	reach    reach
	victim   int // a process, or history.Everybody for a fault of the servers
	from, to history.Instant
}

func newCampaign(t *testing.T, d deployment, program string, seed uint64) *campaign {
	path := filepath.Join(t.TempDir(), "history")
	file, err := history.Open(path)
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })

	c := &campaign{t: t, deployment: d, seed: seed, history: file}
	for place := range fleetSize {
		number := place + 1 - fleetSize
		program, faults := program, slices.Concat(clientFaults, currentClientFaults)
		if d.releasedWorker != "" && place%2 == 1 {
			program, faults = d.releasedWorker, clientFaults
		}
		cl := &client{faults: faults, start: func() (*process, error) {
			number += fleetSize
			config := workload.Config{Target: d.target, History: path, Process: number, Seed: seed<<20 + uint64(number)}
			return startProcess(program, config, t.Output())
		}}
		cl.process, err = cl.start()
		must(t, err)
		t.Cleanup(func() {
			if err := cl.kill(); err != nil {
				t.Error(err)
			}
		})
		c.clients = append(c.clients, cl)
	}
	return c
}

// run breaks things until the quota is met, and judges what happened.
func (c *campaign) run(q quota) *check.Report {
	c.injectFaults(q)
	unrecovered := c.recover()
	report := c.judge()
	if unrecovered != nil {
		report.Violations = append(report.Violations, check.Violation{Rule: check.Recovery, At: history.Now(), What: unrecovered.Error()})
	}
	return report
}

// judge checks the history so far, with what only the campaign knows: the commits and the outages.
func (c *campaign) judge() *check.Report {
	c.readNewEvents()
	var more []history.Event
	if c.commits != nil {
		var err error
		more, err = c.commits()
		must(c.t, err)
	}
	c.mu.Lock()
	for _, s := range c.strikes {
		if s.reach == outage {
			more = append(more, history.Event{Kind: history.Outage, Call: history.NewCallID(s.victim, 0), Since: s.from, At: s.to})
		}
	}
	c.mu.Unlock()
	return check.History(append(c.events, more...))
}

// injectFaults runs a seeded schedule for each client and one for the servers, side by side.
func (c *campaign) injectFaults(q quota) {
	var over atomic.Bool
	var schedules sync.WaitGroup
	defer schedules.Wait()
	defer over.Store(true)
	for place, cl := range c.clients {
		schedules.Go(func() {
			random := rand.New(rand.NewPCG(c.seed, uint64(place)))
			for f := range shuffled(cl.faults, random) {
				if !sleepUnless(&over, length{0, 3 * workload.Lease}.draw(random)) {
					return
				}
				if !c.record(strike{name: f.name, reach: f.reach, victim: cl.number}, func() error { return f.strike(cl, random) }) {
					return
				}
			}
		})
	}
	random := rand.New(rand.NewPCG(c.seed, fleetSize))
	for f := range shuffled(c.faults, random) {
		time.Sleep(length{workload.Lease / 2, 2 * workload.Lease}.draw(random))
		if c.t.Failed() || c.reached(q) {
			return
		}
		if !c.record(strike{name: f.name, reach: f.reach, victim: history.Everybody}, func() error { return c.strikeServers(f, random) }) {
			return
		}
	}
}

func (c *campaign) strikeServers(f fault[*campaign], random *rand.Rand) error {
	if err := f.strike(c, random); err != nil || c.serving == nil {
		return err
	}
	return eventually(waitLimit, c.serving)
}

// shuffled yields every fault once in a random order, and then again in another.
func shuffled[Victim any](faults []fault[Victim], random *rand.Rand) iter.Seq[fault[Victim]] {
	return func(yield func(fault[Victim]) bool) {
		for {
			for _, i := range random.Perm(len(faults)) {
				if !yield(faults[i]) {
					return
				}
			}
		}
	}
}

// sleepUnless sleeps for d, and reports whether the campaign still goes on.
func sleepUnless(over *atomic.Bool, d time.Duration) bool {
	for end := time.Now().Add(d); time.Now().Before(end) && !over.Load(); {
		time.Sleep(50 * time.Millisecond)
	}
	return !over.Load()
}

// record runs a fault, and reports whether it went as planned.
func (c *campaign) record(s strike, run func() error) bool {
	s.from = history.Now()
	if err := run(); err != nil {
		c.t.Errorf("%s: %v", s.name, err)
		return false
	}
	s.to = history.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.strikes = append(c.strikes, s)
	return true
}

func (c *campaign) readNewEvents() {
	events, err := c.history.From(len(c.events))
	must(c.t, err)
	for _, e := range events {
		if e.Kind == history.Return && e.Outcome == history.Done {
			c.done++
		}
	}
	c.events = append(c.events, events...)
}

func (c *campaign) progress() quota {
	c.readNewEvents()
	c.mu.Lock()
	defer c.mu.Unlock()
	q := quota{operations: c.done, faults: len(c.strikes)}
	for _, s := range c.strikes {
		if s.victim == history.Everybody {
			q.serverFaults++
		}
	}
	return q
}

func (c *campaign) reached(q quota) bool {
	if q.until != "" && len(c.judge().Of(q.until)) > 0 {
		return true
	}
	p := c.progress()
	return p.operations >= q.operations && p.faults >= q.faults && p.serverFaults >= q.serverFaults
}

// recover ends the load with one last crash. A lease later every process that
// lives on must get every key at the first try, and the store must end up empty.
func (c *campaign) recover() error {
	survivors, errs := c.clients[1:], make([]error, fleetSize-1)
	var stopping sync.WaitGroup
	for i, cl := range survivors {
		stopping.Go(func() { errs[i] = cl.tell(workload.Stop) })
	}
	stopping.Wait()
	must(c.t, errors.Join(errs...))
	for _, cl := range c.clients {
		c.t.Logf("process %d has the id %d", cl.number, cl.cmd.Process.Pid) // as the store names a holder
	}
	must(c.t, c.clients[0].kill())
	const inTransit = 250 * time.Millisecond // for the last requests of the dead process
	time.Sleep(workload.Lease + inTransit + c.lateBy)

	for _, cl := range survivors {
		if err := cl.tell(workload.Probe); err != nil {
			left, listErr := c.leftovers()
			return errors.Join(fmt.Errorf("a lease after the last fault: %w\nthe store has %q", err, left), listErr)
		}
	}
	err := c.awaitEmpty()
	for _, cl := range survivors {
		err = errors.Join(err, cl.tell(workload.Shutdown))
	}
	return err
}

// explain describes a violation, with the faults that came before it.
func (c *campaign) explain(v check.Violation) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s", v.Rule, v.What)
	since := v.At - 3*workload.Lease
	if v.Rule == check.Recovery {
		since -= time.Minute // a key may have been left behind long before the check
	}
	for _, s := range c.strikes {
		if s.from <= v.At+workload.Lease && s.to >= since {
			victim := "the servers"
			if s.victim != history.Everybody {
				victim = fmt.Sprint("process ", s.victim)
			}
			fmt.Fprintf(&b, "\n\t%v to %v, %s: %s", s.from, s.to, victim, s.name)
		}
	}
	return b.String()
}
