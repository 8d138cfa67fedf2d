//go:build go1.26

// Package referee watches the bodies of a test, and fails it if holders of a
// key overlap or its fencing tokens do not rise.
package referee

import (
	"context"
	"sync"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
)

// A Referee knows who is inside which key. It is safe for concurrent use.
type Referee struct {
	tb testing.TB

	mu     sync.Mutex
	keys   map[string]*keyState
	bodies int
}

type keyState struct {
	inside map[context.Context]lock.Mode
	token  int64
}

// New returns a referee that reports to tb.
func New(tb testing.TB) *Referee { return &Referee{tb: tb, keys: map[string]*keyState{}} }

// Enter notes that the body with this context has begun on key. A body whose
// context has ended has been told to stop, and counts for nothing.
func (r *Referee) Enter(ctx context.Context, key string, mode lock.Mode) (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return func() {}
	}
	k := r.keys[key]
	if k == nil {
		k = &keyState{inside: map[context.Context]lock.Mode{}}
		r.keys[key] = k
	}
	for other, otherMode := range k.inside {
		if other.Err() == nil && (mode == lock.Write || otherMode == lock.Write) {
			r.tb.Errorf("safety violation: a %v of %q began during a %v", mode, key, otherMode)
		}
	}
	if mode == lock.Write {
		token, _ := lock.FencingTokenFor(ctx, key)
		if token <= k.token {
			r.tb.Errorf("safety violation: the token of %q went from %d to %d", key, k.token, token)
		}
		k.token = token
	}
	k.inside[ctx] = mode
	r.bodies++

	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(k.inside, ctx)
	}
}

// Bodies counts the entries so far.
func (r *Referee) Bodies() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bodies
}
