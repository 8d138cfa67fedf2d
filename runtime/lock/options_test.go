//go:build go1.26

package lock_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

var errMine = errors.New("mine")

var callOptions = []struct {
	name   string
	option lock.CallOption
}{
	{"wait0", lock.Wait(0)},
	{"lease", lock.Lease(10 * time.Second)},
	{"read", lock.Shared()},
	{"permits", lock.Permits(2)},
	{"list", lock.AlsoKeys("a", "z")},
	{"noreentry", lock.NoReentry()},
	{"skip", lock.SkipIfBusy()},
	{"atleast", lock.AtLeast(time.Minute)},
	{"tx", lock.InTransaction()},
	{"fail", lock.Fail(errMine)},
	{"fallback", func(c lock.Call) lock.Call { c.Fallback = true; return c }},
}

// A pair is a call on the key "k" with two options.
type pair struct {
	*rig
	db    *fakeDatabase
	names []string
	opts  []lock.CallOption
}

// Whatever it is paired with, each option keeps its meaning in each situation.
func TestOptionsInPairs(t *testing.T) {
	situations := map[string]func(pair){
		"free": func(p pair) {
			p.wantRun(p.Context())
			p.wantReleased()
		},
		"beside a reader": func(p pair) {
			reader := holdFor(p.Context(), p.other(), "k", time.Minute, lock.Shared())
			if p.has("read") || p.has("permits") {
				p.wantRun(p.Context())
			} else {
				p.wantBusy(p.Context(), !p.has("wait0") && !p.has("skip"))
			}
			p.want(reader(), nil)
		},
		"no permit left": func(p pair) {
			first := holdFor(p.Context(), p.other(), "k", time.Minute, lock.Permits(2))
			second := holdFor(p.Context(), p.other(), "k", time.Minute, lock.Permits(2))
			if p.has("read") && !p.has("permits") {
				p.wantRun(p.Context())
			} else {
				p.wantBusy(p.Context(), !p.has("wait0") && !p.has("skip"))
			}
			p.want(errors.Join(first(), second()), nil)
		},
		"long body": func(p pair) {
			_ = p.Do(p.Context(), "k", func(ctx context.Context) error {
				time.Sleep(11 * time.Second)
				if ended := ctx.Err() != nil; ended != p.has("lease") {
					p.Errorf("after 11 s, the body's context has ended: %v", ended)
				}
				return nil
			}, p.opts...)
			if p.count(lock.Acquired) != 1 {
				p.Error("the body did not run")
			}
		},
		"busy": func(p pair) {
			holder := holdFor(p.Context(), p.other(), "k", time.Minute)
			p.wantBusy(p.Context(), !p.has("wait0") && !p.has("skip"))
			p.wantTaken("a", false)
			p.want(holder(), nil)
		},
		"reentered": func(p pair) {
			p.want(p.Do(p.Context(), "k", func(ctx context.Context) error {
				if p.has("noreentry") {
					p.wantBusy(ctx, false)
				} else {
					p.wantRun(ctx)
				}
				p.wantTaken("k", true)
				return nil
			}), nil)
			if !p.has("noreentry") {
				p.wantReleased()
			}
			p.wantTaken("k", false)
		},
		"store down": func(p pair) {
			p.store.fail(errDown)
			hold, err := p.Acquire(p.Context(), p.opts[1](p.opts[0](lock.Call{Key: "k", Lease: lock.Watchdog})))
			if !p.has("fallback") {
				p.want(err, lock.ErrUnavailable)
				return
			}
			if err != nil || !hold.Unlocked() {
				p.Fatalf("no fallback: %v", err)
			}
			hold.Release(&err)
			p.want(err, nil)
		},
		"reentered with the same options": func(p pair) {
			ran := false
			err := p.Do(p.Context(), "k", func(ctx context.Context) error {
				return p.Do(ctx, "k", func(context.Context) error { ran = true; return nil }, p.opts...)
			}, p.opts...)
			if p.has("noreentry") && !p.has("skip") {
				p.want(err, lock.ErrBusy)
			} else {
				p.want(err, nil)
			}
			if ran == p.has("noreentry") {
				p.Errorf("the nested body ran: %v", ran)
			}
			p.wantReleased()
		},
		"busy in the database": func(p pair) {
			p.db.begin = driver.ErrBusy
			if p.has("tx") {
				p.wantBusy(p.Context(), false)
			} else {
				p.wantRun(p.Context())
			}
		},
	}
	for _, a := range callOptions {
		for _, b := range callOptions {
			for name, situation := range situations {
				t.Run(a.name+"+"+b.name+"/"+name, func(t *testing.T) {
					db := &fakeDatabase{commit: func() error { return nil }}
					withRig(t, func(r *rig) {
						situation(pair{r, db, []string{a.name, b.name}, []lock.CallOption{a.option, b.option}})
					}, lock.WithTransactions(db))
				})
			}
		}
	}
}

func (p pair) has(option string) bool { return slices.Contains(p.names, option) }

func (p pair) wantRun(ctx context.Context) {
	p.Helper()
	ran, committed := false, false
	p.db.commit = func() error { committed = true; return nil }
	p.want(p.Do(ctx, "k", func(context.Context) error {
		ran = true
		p.wantTaken("k", true)
		p.wantTaken("z", p.has("list"))
		return nil
	}, p.opts...), nil)
	if !ran || committed != p.has("tx") {
		p.Errorf("ran = %v, committed = %v", ran, committed)
	}
}

func (p pair) wantBusy(ctx context.Context, waits bool) {
	p.Helper()
	began := time.Now()
	switch err := p.Do(ctx, "k", p.mustNotRun, p.opts...); {
	case p.has("skip"):
		p.want(err, nil)
	case p.has("fail"):
		p.want(err, lock.ErrBusy, errMine)
	default:
		p.want(err, lock.ErrBusy)
	}
	if took := time.Since(began); took > 0 != waits {
		p.Errorf("the call took %v", took)
	}
}

func (p pair) wantReleased() {
	p.Helper()
	time.Sleep(59 * time.Second)
	p.wantTaken("k", p.has("atleast"))
	p.wantTaken("z", p.has("atleast") && p.has("list"))
	time.Sleep(2 * time.Second)
	p.wantTaken("k", false)
}

func TestAtLeastOnReentryOutlivesTheProcess(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "job", func(ctx context.Context) error {
			return r.Do(ctx, "job", func(context.Context) error {
				r.store.fail(errDown) // as if the process had died
				time.Sleep(59 * time.Minute)
				r.wantTaken("job", true)
				return nil
			}, lock.AtLeast(time.Hour))
		}), lock.ErrLost)
	})
}

func TestAtLeastOfAListThatWaitedOutlivesTheProcess(t *testing.T) {
	withRig(t, func(r *rig) {
		blocker := holdFor(r.Context(), r.other(), "b", time.Minute)
		r.want(r.Do(r.Context(), "a", func(context.Context) error {
			r.store.fail(errDown) // as if the process had died
			time.Sleep(59 * time.Minute)
			r.wantTaken("a", true)
			return nil
		}, lock.AlsoKeys("b"), lock.AtLeast(time.Hour), lock.Wait(lock.Forever)), lock.ErrLost)
		r.want(blocker(), nil)
	})
}
