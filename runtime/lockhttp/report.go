package lockhttp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/driver/printable"
	"github.com/lockgen/lockgen/runtime/internal/holds"
	"github.com/lockgen/lockgen/runtime/lock"
)

// maxRows keeps the page readable, and cheap for a process that is in trouble.
const maxRows = 200

// A report is what the page shows, and its JSON.
type report struct {
	Version int       `json:"version"`
	Host    string    `json:"host"`
	PID     int       `json:"pid"`
	Time    time.Time `json:"time"`
	Filter  string    `json:"-"`

	// The counts include the calls beyond maxRows.
	HolderCount int `json:"holder_count"`
	WaiterCount int `json:"waiter_count"`

	Holders []holder   `json:"holders"`
	Waiters []waiter   `json:"waiters"`
	Longest []longHold `json:"longest"`
}

type call struct {
	Name   string   `json:"name"`
	Keys   []string `json:"keys"`
	Mode   string   `json:"mode"`
	Age    seconds  `json:"age_seconds"`
	Leader bool     `json:"leader,omitempty"`
}

type holder struct {
	call
	Reentered bool `json:"reentered"`
	Lost      bool `json:"lost"`
	Waiters   int  `json:"waiters"` // in this process, for the key that has the most
}

type waiter struct {
	call
	Behind string `json:"behind,omitempty"` // the oldest holder in this process of one of its keys
}

type longHold struct {
	Name     string  `json:"name"`
	Key      string  `json:"key"`
	Duration seconds `json:"seconds"`
	Running  bool    `json:"running"`
}

func newReport(tracker *holds.Tracker, filter string) *report {
	process := driver.ThisProcess()
	r := &report{
		Version: 1, Host: process.Host, PID: process.PID, Time: time.Now().UTC(), Filter: filter,
		Holders: []holder{}, Waiters: []waiter{}, Longest: []longHold{},
	}
	calls := tracker.Calls()
	slices.SortStableFunc(calls, func(a, b lock.CallInfo) int { return cmp.Compare(b.Age, a.Age) })
	keys := indexKeys(calls)
	for _, c := range calls {
		switch {
		case !r.shows(c.Name, c.Keys...):
		case c.Waiting:
			r.WaiterCount++
			if r.WaiterCount <= maxRows {
				r.Waiters = append(r.Waiters, waiter{newCall(c), keys.holderOf(c.Keys)})
			}
		default:
			r.HolderCount++
			if r.HolderCount <= maxRows {
				r.Holders = append(r.Holders, holder{newCall(c), c.Reentered, c.Lost, keys.waitersFor(c.Keys)})
			}
		}
	}
	for _, h := range tracker.Longest(calls) {
		if r.shows(h.Name, h.Key) {
			r.Longest = append(r.Longest, longHold{printable.Format(h.Name), printable.Format(h.Key), seconds(h.Duration), h.Running})
		}
	}
	return r
}

func (r *report) shows(name string, keys ...string) bool {
	matches := func(s string) bool { return strings.Contains(printable.Format(s), r.Filter) }
	return matches(name) || slices.ContainsFunc(keys, matches)
}

func newCall(c lock.CallInfo) call {
	keys := make([]string, len(c.Keys))
	for i, key := range c.Keys {
		keys[i] = printable.Format(key)
	}
	return call{Name: printable.Format(c.Name), Keys: keys, Mode: c.Mode.String(), Age: seconds(c.Age), Leader: c.Leader}
}

// A keyIndex connects the holders of keys with their waiters.
type keyIndex struct {
	holders map[string]string // the oldest holder's name
	waiters map[string]int
}

func indexKeys(oldestFirst []lock.CallInfo) keyIndex {
	index := keyIndex{holders: map[string]string{}, waiters: map[string]int{}}
	for _, c := range slices.Backward(oldestFirst) {
		for _, key := range c.Keys {
			if c.Waiting {
				index.waiters[key]++
			} else if !c.Lost {
				index.holders[key] = c.Name
			}
		}
	}
	return index
}

func (index keyIndex) holderOf(keys []string) string {
	for _, key := range keys {
		if name, ok := index.holders[key]; ok {
			return printable.Format(name)
		}
	}
	return ""
}

func (index keyIndex) waitersFor(keys []string) (n int) {
	for _, key := range keys {
		n = max(n, index.waiters[key])
	}
	return n
}

// seconds is a duration that is a number in JSON, and short on the page.
type seconds time.Duration

func (s seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(s).Seconds(), 'f', -1, 64), nil
}

func (s seconds) String() string { return printable.Duration(time.Duration(s)) }

// Stuck reports whether a hold is old enough for the alert to fire.
func (s seconds) Stuck() bool { return time.Duration(s) > 30*time.Second }
