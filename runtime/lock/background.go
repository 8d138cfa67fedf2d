package lock

import (
	"container/list"
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// An outage fails every release and outcome. These bounds limit the goroutines,
	// requests and memory that their retries take.
	maxWorkers = 32
	maxTasks   = 100_000

	// outcomeLimit is how long an outcome is retried on a store that is down.
	outcomeLimit = time.Minute
)

// The background queue retries the releases and outcomes that did not get through
// during their calls. [Manager.Shutdown] waits for it.
type background struct {
	tasks   list.List // of task
	workers int
}

// A task is tried until its error is not [driver.Retryable], or its time is over.
type task struct {
	try     func(context.Context) error
	timeout time.Duration // of one try
	until   instant
}

// enqueue adds a task, unless the queue is full: a key then expires by itself, and
// an outcome stays unknown. Half of the room is kept for urgent tasks, which also go
// first. The caller holds m.mu.
func (m *Manager) enqueue(t task, urgent bool) {
	b := &m.background
	switch n := b.tasks.Len(); {
	case urgent && n < maxTasks:
		b.tasks.PushFront(t)
	case n < maxTasks/2:
		b.tasks.PushBack(t)
	}
	if b.workers < maxWorkers {
		b.workers++
		m.work++
		go m.runTasks()
	}
}

// runTasks works until the queue is empty.
func (m *Manager) runTasks() {
	b := &m.background
	m.mu.Lock()
	defer m.mu.Unlock()
	for failures := 0; b.tasks.Len() > 0; {
		t := b.tasks.Remove(b.tasks.Front()).(task)
		if m.now() >= t.until {
			continue
		}
		pause := driver.Backoff(failures) * time.Duration(1+b.workers/8) // so that many workers ask little more often than few
		m.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), t.timeout)
		failed := driver.Retryable(t.try(ctx))
		cancel()
		if failed {
			time.Sleep(pause)
		}
		m.mu.Lock()
		if failed {
			failures++
			b.tasks.PushBack(t)
		} else {
			failures = 0
		}
	}
	b.workers--
	m.finishWork()
}
