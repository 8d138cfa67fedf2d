package sqlstore

import (
	"context"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// await waits for the result of some statements, as long as the database answers any.
// The statements themselves end after [driver.MaxReplyTimeout].
func await[T any](ctx context.Context, s *Store, deadline time.Time, results <-chan T) (T, error) {
	result, err := driver.Await(ctx, s.monitor, deadline, &progress{store: s, deadline: deadline}, results)
	if err != nil && ctx.Err() != nil && s.pool.full() {
		err = fmt.Errorf("%w, while %w", err, errPoolFull)
	}
	return result, err
}

// A progress lets a call wait for a full pool as long as it has time, like any query.
type progress struct {
	store    *Store
	deadline time.Time
	fullPool uint64 // how often that was the case
}

func (p *progress) Progress() uint64 {
	if (p.deadline.IsZero() || time.Now().Before(p.deadline)) && p.store.pool.full() {
		p.fullPool++
	}
	return p.store.monitor.Progress() + p.fullPool
}
