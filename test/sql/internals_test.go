package sql_test

import (
	"reflect"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// counter reaches a private field of the store. These tests are in another
// module than the store, so that its users do not inherit their database drivers.
func counter(store *sqlstore.Store, path ...string) *atomic.Int64 {
	v := reflect.ValueOf(store).Elem()
	for _, name := range path {
		v = v.FieldByName(name)
	}
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Interface().(*atomic.Int64)
}

// pruneSoon makes the store's next operation prune.
func pruneSoon(store *sqlstore.Store) { counter(store, "nextPrune").Store(0) }

// pruneNever keeps the store from pruning by itself.
func pruneNever(store *sqlstore.Store) { counter(store, "nextPrune").Store(1 << 62) }

// misjudgeClock shifts the store's estimate of the database's time.
func misjudgeClock(store *sqlstore.Store, by time.Duration) {
	counter(store, "clock", "offset").Add(by.Microseconds())
}
