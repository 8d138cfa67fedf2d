//go:build go1.26

package memstore_test

import (
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/storetest"
)

func TestRecords(t *testing.T) {
	t.Parallel()
	storetest.RunRecordsOnFakeClock(t, func(*testing.T) (driver.Store, driver.Records) {
		store := memstore.New()
		return store, store
	})
}
