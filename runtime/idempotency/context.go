package idempotency

import (
	"context"
	"sync/atomic"
)

// DetectReplay returns a context to call an idempotent method with, and a
// function that says afterwards whether the result was a replay. Calls that the
// method's body makes do not count.
func DetectReplay(ctx context.Context) (_ context.Context, replayed func() bool) {
	d := &detector{within: bodyOf(ctx)}
	return context.WithValue(ctx, detectorKey{}, d), d.replayed.Load
}

type (
	detectorKey struct{}
	bodyKey     struct{}
)

type detector struct {
	within   *runningBody
	replayed atomic.Bool
}

func noteReplay(ctx context.Context, replayed bool) {
	if d, ok := ctx.Value(detectorKey{}).(*detector); ok && d.within == bodyOf(ctx) {
		d.replayed.Store(replayed)
	}
}

// A runningBody is an idempotent body that a context was given to.
type runningBody struct {
	key   string
	outer *runningBody
}

func bodyOf(ctx context.Context) *runningBody {
	body, _ := ctx.Value(bodyKey{}).(*runningBody)
	return body
}

func withBody(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, bodyKey{}, &runningBody{key, bodyOf(ctx)})
}

// insideAttempt reports whether ctx comes from the body of an attempt at key.
func insideAttempt(ctx context.Context, key string) bool {
	for body := bodyOf(ctx); body != nil; body = body.outer {
		if body.key == key {
			return true
		}
	}
	return false
}
