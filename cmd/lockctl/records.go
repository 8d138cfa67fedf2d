package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

func declareRecords(flags *flag.FlagSet, a *app) action {
	all := flags.Bool("all", false, "list the records with a known outcome too")
	return func(ctx context.Context, o operands) error {
		if len(o.all()) == 0 {
			return a.listRecords(ctx, *all)
		}
		key, err := o.key(1)
		if err != nil {
			return err
		}
		m, err := a.openRecords()
		if err != nil {
			return err
		}
		r, err := lookup(ctx, m, key)
		if err != nil {
			return err
		}
		return a.print(newRecordView(r))
	}
}

func (a *app) listRecords(ctx context.Context, all bool) error {
	m, err := a.openRecords()
	if err != nil {
		return err
	}
	out := recordStream{json: a.json}
	for r, err := range idempotency.List(ctx, m) {
		if err == nil && (all || r.State == driver.Unknown || r.State == driver.Processing) {
			err = out.add(r)
		}
		if err != nil {
			return err
		}
	}
	return out.close()
}

func lookup(ctx context.Context, m *lock.Manager, key string) (idempotency.Record, error) {
	r, err := idempotency.Lookup(ctx, m, key)
	if err == nil && r.State == driver.Absent {
		err = exitErrorf(exitNotDone, "there is no record %s", text(key))
	}
	return r, err
}

var resolutions = map[string]struct {
	outcome  idempotency.Outcome
	question string
}{
	"done":     {idempotency.Done(), "No retry of this request will run. Did the attempt have its effect?"},
	"not-done": {idempotency.NotDone(), "A retry of this request will run. Is it certain that the attempt had no effect?"},
}

func declareResolve(flags *flag.FlagSet, a *app) action {
	yes := flags.Bool("yes", false, "do not ask")
	attempt := flags.String("attempt", "", "change nothing unless the record's attempt still has this `id`")
	return func(ctx context.Context, o operands) error {
		key, err := o.key(2)
		if err != nil {
			return err
		}
		word := o.all()[1]
		resolution, ok := resolutions[word]
		if !ok {
			return errOperands
		}
		m, err := a.openRecords()
		if err != nil {
			return err
		}
		shown, err := lookupResolvable(ctx, m, key, resolution.outcome)
		if err != nil {
			return err
		}
		// If -attempt is not the record's attempt, Resolve refuses, so there is nothing to confirm.
		target := cmp.Or(*attempt, shown.Attempt)
		if !*yes && target == shown.Attempt {
			if err := confirm(newRecordView(shown), resolution.question); err != nil {
				return err
			}
		}
		if err := idempotency.Resolve(ctx, m, key, target, resolution.outcome); err != nil {
			return err
		}
		if !a.json {
			fmt.Println("resolved", text(key), "as", word)
			return nil
		}
		r, err := lookup(ctx, m, key)
		if err != nil {
			return fmt.Errorf("the record was resolved, but cannot be shown: %w", err)
		}
		return a.print(newRecordView(r))
	}
}

// lookupResolvable fails unless the record can be resolved as outcome, so that
// the operator is not asked to confirm a change that would be refused.
func lookupResolvable(ctx context.Context, m *lock.Manager, key string, outcome idempotency.Outcome) (idempotency.Record, error) {
	r, err := lookup(ctx, m, key)
	switch {
	case err != nil || outcome.Decides(r.State):
		return r, err
	case r.State == driver.Processing:
		return r, exitErrorf(exitBusy, "the attempt may still be running: its lock is held, or its last heartbeat is less than one lease old")
	}
	return r, fmt.Errorf("record %s is %s: %w", text(key), r.State, idempotency.ErrNotUnknown)
}
