package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

type orderRow struct {
	ID       int64
	Customer string
	Status   string
	Cents    int64
	Discount float64
	Paid     bool
	Created  time.Time
	Tags     []string
	Note     *string
}

// BenchmarkReplay times the replay of a result from memstore beside json.Unmarshal of
// the same rows. The two take turns, so that a busy machine slows both alike. The
// metric x-json is replays a second over unmarshals a second.
func BenchmarkReplay(b *testing.B) {
	for _, n := range []int{1, 1000} {
		b.Run(fmt.Sprint(n, "-rows"), func(b *testing.B) {
			rows := make([]orderRow, n)
			for i := range rows {
				rows[i] = orderRow{
					ID: 1<<40 + int64(i), Customer: fmt.Sprint("customer-", i), Status: "shipped", Cents: int64(i) * 199, Discount: 0.15,
					Paid: i%3 > 0, Created: time.Unix(1.7e9+int64(i), 123456000).UTC(), Tags: []string{"web", "gift"},
				}
				if i%2 == 0 {
					rows[i].Note = new("leave it at the door")
				}
			}
			data, err := json.Marshal(rows)
			check(b, err)
			locks := lock.NewManager(memstore.New())
			export := func(body []orderRow) (result []orderRow) {
				check(b, idempotency.Do(b.Context(), locks, idempotency.Call{
					Lock: lock.Call{Name: "Orders.Export", Wait: time.Second, Lease: lock.Watchdog},
					Key:  "export:1", Keep: time.Hour, Same: []any{"1"}, Results: []any{&result},
				}, func(context.Context) error { result = body; return nil }))
				return result
			}
			export(rows)
			if !reflect.DeepEqual(export(nil), rows) {
				b.Fatal("the replay differs")
			}

			var replaying, unmarshaling time.Duration
			for b.Loop() {
				start := time.Now()
				export(nil)
				between := time.Now()
				check(b, json.Unmarshal(data, new([]orderRow)))
				replaying, unmarshaling = replaying+between.Sub(start), unmarshaling+time.Since(between)
			}
			b.ReportMetric(float64(replaying.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(unmarshaling.Seconds()/replaying.Seconds(), "x-json")
		})
	}
}
