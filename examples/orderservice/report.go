package main

import (
	"context"
	"log/slog"
	"time"
)

// WriteReport runs on one instance per period. The key stays taken for half of
// the period, so an instance whose clock is late skips the job.
//
//lock:key="job:report" onbusy=skip atleast=period/2
func (s *Shop) WriteReport(ctx context.Context, period time.Duration) error {
	_, err := s.db.ExecContext(ctx,
		`INSERT INTO reports SELECT CAST($1 AS BIGINT), COUNT(*), COALESCE(SUM(cents), 0) FROM payments`,
		time.Now().Truncate(period).Unix())
	return err
}

// scheduleReports runs on every instance, at the same times by their clocks.
func scheduleReports(ctx context.Context, shop *LockedShop, period time.Duration) {
	for sleep(ctx, time.Until(time.Now().Truncate(period).Add(period))) {
		if err := shop.WriteReport(ctx, period); err != nil {
			slog.Error("the report was not written", "error", err)
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
