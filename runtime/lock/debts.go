package lock

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A debt is a release that has not got through. One goroutine retries them all,
// a few at a time, so an outage piles up neither goroutines nor requests.
type debt struct {
	lease *lease
	until instant // by then the key has expired by itself
}

const debtsAtOnce = 32

// freeLater takes on the release of l. A key that is known to be held goes
// before those that only might be. The caller holds m.mu.
func (m *Manager) freeLater(l *lease, held bool) {
	if m.debts == nil {
		m.debts = list.New()
		m.work++
		go m.payDebts()
	}
	d := debt{l, m.now().add(max(l.asked, driver.MaxSilence))}
	if held {
		m.debts.PushFront(d)
	} else {
		m.debts.PushBack(d)
	}
}

func (m *Manager) payDebts() {
	for pause := retryPause; ; {
		time.Sleep(pause)
		due := m.takeDebts()
		if len(due) == 0 {
			return
		}
		if m.pay(due) {
			pause = 0
		} else {
			pause = min(max(2*pause, retryPause), releaseTimeout/2)
		}
	}
}

// takeDebts returns none only after it has marked the work as done.
func (m *Manager) takeDebts() (due []debt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for now := m.now(); len(due) < debtsAtOnce && m.debts.Len() > 0; {
		if d := m.debts.Remove(m.debts.Front()).(debt); now < d.until {
			due = append(due, d)
		}
	}
	if len(due) == 0 {
		m.debts = nil
		m.finishWork()
	}
	return due
}

// pay tries each of due once, and reports whether any got through.
func (m *Manager) pay(due []debt) (progress bool) {
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	var tries sync.WaitGroup
	for _, d := range due {
		tries.Add(1)
		go func() {
			defer tries.Done()
			err := m.giveBack(ctx, d.lease, m.now())
			m.mu.Lock()
			defer m.mu.Unlock()
			if worthRetrying(context.Background(), err) {
				m.debts.PushBack(d)
			} else {
				progress = true
			}
		}()
	}
	tries.Wait()
	return progress
}
