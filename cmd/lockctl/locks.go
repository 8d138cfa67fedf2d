package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/driver/printable"
)

func declareList(flags *flag.FlagSet, a *app) action {
	older := flags.Duration("older", 0, "list only the holds that are at least this old")
	return func(ctx context.Context, o operands) error {
		if len(o.all()) > 1 {
			return errOperands
		}
		prefix := printable.Parse(strings.Join(o.all(), ""))
		store, err := a.openLocks()
		if err != nil {
			return err
		}
		v := newHolderView(false)
		for l, err := range store.AllLocks(ctx) {
			if err != nil {
				return fmt.Errorf("cannot list the locks: %w", err)
			}
			for _, h := range l.Holders {
				if h.Age >= *older && strings.HasPrefix(l.Key, prefix) {
					v.add(l, h)
				}
			}
		}
		slices.SortFunc(v.Holders, func(a, b holder) int {
			return cmp.Or(cmp.Compare(b.Age, a.Age), strings.Compare(a.Key, b.Key))
		})
		return a.print(v)
	}
}

func declareShow(_ *flag.FlagSet, a *app) action {
	return func(ctx context.Context, o operands) error {
		_, l, err := a.heldLock(ctx, o)
		if err != nil {
			return err
		}
		return a.print(newHolderView(true).add(l, l.Holders...))
	}
}

func declareRelease(flags *flag.FlagSet, a *app) action {
	owner := flags.String("owner", "", "release only this `owner`, as show prints it")
	yes := flags.Bool("yes", false, "do not ask; needs -owner")
	return func(ctx context.Context, o operands) error {
		if *yes && *owner == "" {
			return usageErrorf("-yes needs -owner, or it could release a newer holder than the one you saw; lockctl show prints the owner")
		}
		store, l, err := a.heldLock(ctx, o)
		if err != nil {
			return err
		}
		h, err := chooseHolder(l, *owner)
		if err != nil {
			return err
		}
		v := newHolderView(true).add(l, h)
		if !*yes {
			const question = "This holder keeps running until it learns of the loss, and the next holder may start before that. Release it?"
			if err := confirm(v, question); err != nil {
				return err
			}
		}
		released, err := store.Evict(ctx, l.Key, h.Owner)
		switch {
		case err != nil:
			return fmt.Errorf("the release was not confirmed, and may have happened: %w", err)
		case !released:
			return notOwnerError(l)
		case a.json:
			return a.print(v)
		}
		fmt.Println("released", text(l.Key))
		return nil
	}
}

// heldLock describes the key that is the only operand, and fails if it is free.
func (a *app) heldLock(ctx context.Context, o operands) (driver.Inspector, driver.Lock, error) {
	key, err := o.key(1)
	if err != nil {
		return nil, driver.Lock{}, err
	}
	store, err := a.openLocks()
	if err != nil {
		return nil, driver.Lock{}, err
	}
	l, err := store.Lock(ctx, key)
	switch {
	case err != nil:
		err = fmt.Errorf("cannot read the lock: %w", err)
	case len(l.Holders) == 0:
		err = exitErrorf(exitNotDone, "nobody holds %s", text(key))
	}
	return store, l, err
}

func chooseHolder(l driver.Lock, owner string) (driver.Holder, error) {
	if owner == "" && len(l.Holders) > 1 {
		return driver.Holder{}, usageErrorf("%d owners hold %s: choose one with -owner, as lockctl show prints it", len(l.Holders), text(l.Key))
	}
	for _, h := range l.Holders {
		if owner == "" || owner == text(h.Owner) {
			return h, nil
		}
	}
	return driver.Holder{}, notOwnerError(l)
}

func notOwnerError(l driver.Lock) error {
	return exitErrorf(exitNotDone, "that owner does not hold %s now, so nothing was released", text(l.Key))
}
