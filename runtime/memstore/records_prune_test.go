//go:build go1.26

package memstore

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestExpiredRecordsFreeTheirMemoryUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New()
		for key, keep := range map[string]time.Duration{"brief": time.Hour, "lasting": 0} {
			record := driver.Record{Key: key, Revision: driver.Revision{Attempt: "a", State: driver.Succeeded}}
			if _, err := s.SwapRecord(t.Context(), driver.Revision{}, record, keep); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Hour)
		synctest.Wait()
		if entries := s.records.entries; len(entries) != 1 || entries["lasting"] == nil {
			t.Errorf("the store holds %v, want only the record without an expiry", entries)
		}
	})
}
