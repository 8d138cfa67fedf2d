//go:build go1.26

package idempotency_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// queuedRecords is a store whose server takes one request at a time.
type queuedRecords struct {
	*memstore.Store
	monitor *driver.Monitor
	server  chan struct{} // full while it serves a request
	takes   time.Duration
}

func newQueuedRecords(takes time.Duration) queuedRecords {
	return queuedRecords{memstore.New(), driver.NewMonitor(succeed), make(chan struct{}, 1), takes}
}

func (q queuedRecords) awaitReply(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := make(chan struct{})
	go func() {
		q.server <- struct{}{}
		defer func() { <-q.server }()
		if driver.Sleep(ctx, q.takes) == nil {
			q.monitor.Answered()
			close(replies)
		}
	}()
	_, err := driver.Await(ctx, q.monitor, time.Time{}, q.monitor, replies)
	return err
}

func (q queuedRecords) Record(ctx context.Context, key string) (driver.Record, error) {
	if err := q.awaitReply(ctx); err != nil {
		return driver.Record{}, err
	}
	return q.Store.Record(ctx, key)
}

func (q queuedRecords) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	if err := q.awaitReply(ctx); err != nil {
		return driver.Record{}, err
	}
	return q.Store.SwapRecord(ctx, from, next, keep)
}

// payWithTicket reads a record, marks it and spends a ticket, all without waiting.
func payWithTicket(ctx context.Context, m *lock.Manager, id string) (err error) {
	call := payCall()
	call.Lock.Key, call.Lock.Wait, call.Key, call.NeedsTicket = "order:"+id, 0, "pay:"+id, true
	if call.Ticket, err = idempotency.Issue(ctx, m, time.Hour); err != nil {
		return err
	}
	return idempotency.Do(ctx, m, call, succeed)
}

func TestBurstGetsItsAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := lock.NewManager(memstore.New(), quiet, lock.WithRecords(newQueuedRecords(20*time.Millisecond)))
		errs := make([]error, 100)
		var calls sync.WaitGroup
		for i := range errs {
			calls.Go(func() { errs[i] = payWithTicket(t.Context(), m, strconv.Itoa(i)) })
		}
		calls.Wait()
		if err := errors.Join(errs...); err != nil {
			t.Errorf("on a store that kept answering: %.300v", err)
		}
	})
}

func TestSilentStoreOfRecordsFailsSoonAfterTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := lock.NewManager(memstore.New(), quiet, lock.WithRecords(newQueuedRecords(time.Hour)))
		call, began := payCall(), time.Now()
		err := idempotency.Do(t.Context(), m, call, succeed)
		if took := time.Since(began); !errors.Is(err, lock.ErrUnavailable) || took != call.Lock.Wait+driver.DeadlineGrace {
			t.Errorf("got %v after %v", err, took)
		}
	})
}

func TestIssueGivesUpOnASilentStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, began := lock.NewManager(memstore.New(), quiet, lock.WithRecords(newQueuedRecords(time.Hour))), time.Now()
		_, err := idempotency.Issue(t.Context(), m, time.Hour)
		if took := time.Since(began); !errors.Is(err, lock.ErrUnavailable) || took != driver.MaxReplyTimeout {
			t.Errorf("got %v after %v", err, took)
		}
	})
}

func TestCallerCanLeaveWhileItsTicketIsQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := newQueuedRecords(time.Hour)
		go func() { // the queue moves, but the ticket's turn does not come
			for driver.Sleep(t.Context(), 100*time.Millisecond) == nil {
				records.monitor.Answered()
			}
		}()
		call := payCall()
		call.Key, call.NeedsTicket, call.Ticket = "", true, "ticket"
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		err := idempotency.Do(ctx, lock.NewManager(memstore.New(), quiet, lock.WithRecords(records)), call, succeed)
		if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || took != time.Second+driver.MaxReplyTimeout {
			t.Errorf("got %v after %v", err, took)
		}
	})
}
