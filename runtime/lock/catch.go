package lock

import (
	"context"
	"sync/atomic"
)

type caughtKey struct{}

func (core) CatchFailure(ctx context.Context) (context.Context, func() *Error) {
	caught := new(atomic.Pointer[Error])
	return context.WithValue(ctx, caughtKey{}, caught), caught.Load
}

// catchFailure keeps the error of a failed call for a context from CatchFailure.
func catchFailure(ctx context.Context, event *Event) {
	if e, ok := event.Err.(*Error); ok && event.Kind == Failed { //nolint:errorlint // the manager made it
		if caught, ok := ctx.Value(caughtKey{}).(*atomic.Pointer[Error]); ok {
			caught.Store(e)
		}
	}
}
