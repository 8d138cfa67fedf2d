//go:build go1.26

package lock

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/lockgen/lockgen/runtime/memstore"
)

func TestBackgroundQueueIsBoundedAndKeepsRoomForUrgentTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewManager(memstore.New())
		var others, urgent int
		m.mu.Lock() // so that no worker starts yet
		for _, ran := range []*int{&others, &urgent} {
			count := task{until: never, try: func(context.Context) error {
				m.mu.Lock()
				defer m.mu.Unlock()
				*ran++
				return nil
			}}
			for range maxTasks {
				m.enqueue(count, ran == &urgent)
			}
		}
		workers := m.background.workers
		m.mu.Unlock()
		if err := m.Shutdown(t.Context()); err != nil || workers != maxWorkers || others != maxTasks/2 || urgent != maxTasks/2 {
			t.Errorf("%d workers ran %d urgent tasks and %d others, and Shutdown returned %v", workers, urgent, others, err)
		}
	})
}
