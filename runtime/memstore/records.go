package memstore

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

var _ driver.Records = (*Store)(nil)

// A recordTable has a mutex of its own, so that records never hold up locks.
type recordTable struct {
	mu      sync.Mutex
	entries map[string]*recordEntry
}

type recordEntry struct {
	driver.Record
	expires time.Time   // zero for never
	pruner  *time.Timer // frees the entry once it has expired
}

// Record implements [driver.Records].
func (s *Store) Record(ctx context.Context, key string) (driver.Record, error) {
	s.records.mu.Lock()
	defer s.records.mu.Unlock()
	return cloneRecord(s.records.get(key)), ctx.Err()
}

// SwapRecord implements [driver.Records].
func (s *Store) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	if err := ctx.Err(); err != nil {
		return driver.Record{}, err
	}
	swap := driver.Swap{From: from, Next: next, Keep: keep}
	s.records.apply(&swap, true)
	return swap.Current, nil
}

// AllRecords implements [driver.Records].
func (s *Store) AllRecords(context.Context) iter.Seq2[driver.Record, error] {
	return func(yield func(driver.Record, error) bool) {
		for _, record := range s.records.list() {
			if !yield(record, nil) {
				return
			}
		}
	}
}

func (t *recordTable) list() []driver.Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := make([]driver.Record, 0, len(t.entries))
	for key := range t.entries {
		if record := t.get(key); record.State != driver.Absent {
			record.Result = nil
			all = append(all, cloneRecord(record))
		}
	}
	return all
}

// The caller of get, add and remove holds t.mu.

func (t *recordTable) get(key string) driver.Record {
	if e := t.entries[key]; e != nil && (e.expires.IsZero() || time.Now().Before(e.expires)) {
		return e.Record
	}
	return driver.Record{Key: key}
}

func (t *recordTable) add(record driver.Record, keep time.Duration) {
	record.Updated = time.Now()
	e := &recordEntry{Record: record}
	if keep != 0 {
		e.expires = record.Updated.Add(keep)
		e.pruner = time.AfterFunc(keep, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			// The entry may have been replaced while the timer waited for the mutex.
			if t.entries[e.Key] == e {
				t.remove(e.Key)
			}
		})
	}
	if t.entries == nil {
		t.entries = map[string]*recordEntry{}
	}
	t.entries[e.Key] = e
}

func (t *recordTable) remove(key string) {
	if e := t.entries[key]; e != nil && e.pruner != nil {
		e.pruner.Stop()
	}
	delete(t.entries, key)
}

func cloneRecord(r driver.Record) driver.Record {
	r.Fingerprint, r.Result = slices.Clone(r.Fingerprint), slices.Clone(r.Result)
	return r
}
