//go:build unix

package faults_test

import (
	"errors"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/lockgen/lockgen/test/faults/workload"
)

// A client is a place in the fleet: a process, and after a kill the next one.
type client struct {
	*process
	start  func() (*process, error)
	faults []fault[*client]
}

// A fault breaks a victim, and returns once the victim is repaired.
type fault[Victim any] struct {
	name   string
	reach  reach
	strike func(Victim, *rand.Rand) error
}

// A reach says whether a fault may keep its victims from the store. Only then may their fallbacks run.
type reach bool

const reachable, outage reach = true, false

// currentClientFaults need orders that the worker of the last release does not know.
var currentClientFaults = []fault[*client]{
	{"make a burst of calls", reachable, func(c *client, _ *rand.Rand) error { return c.tell(workload.Burst) }},
	{"shut a client down gracefully", reachable, func(c *client, _ *rand.Rand) error {
		return errors.Join(c.tell(workload.Drain), c.replace())
	}},
}

var clientFaults = []fault[*client]{
	{"kill a client", reachable, func(c *client, _ *rand.Rand) error { return c.replace() }},
	{"pause a client briefly", reachable, pause(briefly)},
	{"pause a client past the lease", reachable, pause(pastTheLease)},
	{"silence a client briefly", outage, breakLink(workload.Stall, briefly)},
	{"silence a client past the lease", outage, breakLink(workload.Stall, pastTheLease)},
	{"hold up a client's replies", outage, breakLink(workload.StallReplies, anyLength)},
	{"let a request be overtaken", outage, breakLink(workload.DelayRequest, anyLength)},
	{"cut a client off", outage, breakLink(workload.Cut, anyLength)},
	{"drop replies", outage, flicker(workload.DropReply)},
	{"delay a client's traffic", outage, flicker(workload.Stall)},
	{"lose what was held up", outage, func(c *client, random *rand.Rand) error {
		if err := c.tell(workload.StallReplies); err != nil {
			return err
		}
		time.Sleep(briefly.draw(random))
		return errors.Join(c.tell(workload.Cut), c.tell(workload.Heal))
	}},
}

// A length is the range of a fault's duration.
type length struct{ least, most time.Duration }

var (
	briefly      = length{50 * time.Millisecond, workload.Lease / 3}
	pastTheLease = length{workload.Lease, workload.Lease * 3 / 2}
	anyLength    = length{briefly.least, pastTheLease.most}
)

func (l length) draw(random *rand.Rand) time.Duration {
	return l.least + time.Duration(random.Int64N(int64(l.most-l.least)))
}

func (c *client) replace() error {
	if err := c.kill(); err != nil {
		return err
	}
	next, err := c.start()
	if err == nil {
		c.process = next
	}
	return err
}

func pause(l length) func(*client, *rand.Rand) error {
	return func(c *client, random *rand.Rand) error {
		err := c.cmd.Process.Signal(syscall.SIGSTOP)
		time.Sleep(l.draw(random))
		return errors.Join(err, c.cmd.Process.Signal(syscall.SIGCONT))
	}
}

func breakLink(order workload.Order, l length) func(*client, *rand.Rand) error {
	return func(c *client, random *rand.Rand) error {
		err := c.tell(order)
		time.Sleep(l.draw(random))
		return errors.Join(err, c.tell(workload.Heal))
	}
}

// flicker is ten short faults in a row, which count as one.
func flicker(order workload.Order) func(*client, *rand.Rand) error {
	once := breakLink(order, length{10 * time.Millisecond, 150 * time.Millisecond})
	return func(c *client, random *rand.Rand) (err error) {
		for range 10 {
			err = errors.Join(err, once(c, random))
		}
		return err
	}
}
