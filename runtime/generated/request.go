package generated

import "context"

// Request stands for *http.Request. Naming that type would link net/http into every program.
type Request[R any] interface {
	comparable
	Context() context.Context
	WithContext(context.Context) R
}

// ContextOf returns the context of a framework's request. The contexts that
// frameworks make for tests may have no request.
func ContextOf[R Request[R]](request R) context.Context {
	var none R
	if request == none {
		return context.Background()
	}
	return request.Context()
}

// WithContext returns a copy of a framework's request with ctx, or nil if there is no request.
func WithContext[R Request[R]](ctx context.Context, request R) R {
	var none R
	if request == none {
		return none
	}
	return request.WithContext(ctx)
}
