package lock

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Mode says whether a key is shared.
type Mode = driver.Mode

// The modes of a lock.
const (
	Write  = driver.Write  // excludes everybody
	Read   = driver.Read   // shares with all who do not write
	Permit = driver.Permit // shares with a limited number of others
)

const (
	// Forever is a wait that lasts until the context ends.
	Forever time.Duration = -1

	// Watchdog is a lease that is renewed for as long as the call runs.
	Watchdog time.Duration = -1
)

const (
	maxKeys            = 1000
	defaultBusyMessage = "system busy, try again later"
)

// A Call has the options of one directive. It is for generated code; hand-written
// code uses [Manager.Do].
type Call struct {
	Name    string   // the label in metrics, logs and traces
	Key     string   // the key, unless Keys is set
	Keys    []string // all of these or none, in any order; duplicates are dropped
	Mode    Mode
	Permits int // how many calls may hold the key at once, for the mode Permit

	Wait    time.Duration // zero tries once, as does any negative wait but Forever
	Lease   time.Duration // Watchdog, or a positive duration that is not renewed
	AtLeast time.Duration // how long from the grant the key stays taken

	BusyMessage string       // the text of the error when the key is busy
	BusyError   func() error // or the error itself; called only then

	NoReentry  bool // a nested call on a held key is busy at once
	SkipIfBusy bool // try once, and report a busy key through Hold.Skipped
	Fallback   bool // report a store that is down through Hold.Unlocked
	Tx         bool // the body will run in Hold.Transact

	leader bool // the call comes from Lead, which needs its errors unmapped
}

// sortedKeys appends the call's keys to buf, each after prefix. All calls take their
// keys in this one order, which is why lists cannot deadlock.
func (c *Call) sortedKeys(buf []string, prefix string) ([]string, error) {
	switch {
	case c.Keys == nil:
		buf = append(buf, c.Key)
	case c.Key != "":
		return nil, errors.New("both Key and Keys are set")
	case len(c.Keys) == 0:
		return nil, errors.New("the key list is empty")
	default:
		buf = append(buf, c.Keys...)
		slices.Sort(buf)
		buf = slices.Compact(buf)
	}
	if len(buf) > maxKeys {
		return nil, fmt.Errorf("the list has %d keys, and the limit is %d", len(buf), maxKeys)
	}
	for i, key := range buf {
		if key == "" {
			return nil, errors.New("the key is empty")
		}
		if n := len(prefix) + len(key); n > driver.MaxKeyLen {
			return nil, fmt.Errorf("the key has %d bytes, and the limit is %d", n, driver.MaxKeyLen)
		}
		// A key may outlive its call, and Fiber and fasthttp reuse the memory of
		// their strings as soon as a request has ended.
		if prefix == "" {
			buf[i] = strings.Clone(key)
		} else {
			buf[i] = prefix + key
		}
	}
	return buf, nil
}

// wait is how long the call may wait: zero or more, or Forever.
func (c *Call) wait() time.Duration {
	if c.SkipIfBusy || c.Wait < 0 && c.Wait != Forever {
		return 0
	}
	return c.Wait
}

// busy returns the error for a busy key, with the message or error of fail=.
func (c *Call) busy(name, key string) *Error {
	e := &Error{Kind: ErrBusy, Name: name, Key: key, message: c.BusyMessage}
	if c.BusyError != nil {
		e.cause = c.BusyError()
	}
	return e
}
