package bench

import "context"

//go:generate go tool lockgen

// A service is what a user would write. All its options are the defaults,
// except that nobody gives up waiting in the time of a run.
//
//lock:direct the benchmarks wrap it, and they are tests
type service struct{}

//lock:key="bench:"+id wait=1m
func (s *service) run(ctx context.Context, id string, body func(context.Context)) error {
	body(ctx)
	return nil
}

//lock:key=map(ids, "bench:"+#) wait=1m
func (s *service) runAll(ctx context.Context, ids []string, body func(context.Context)) error {
	body(ctx)
	return nil
}

//lock:key="bench:"+id mode=read wait=1m
func (s *service) read(_ context.Context, id string) error { return nil }

//lock:key="bench:"+id idempotent="pay:"+requestID wait=1m
func (s *service) pay(_ context.Context, id, requestID string, cents int) (receipt, error) {
	return receipt{ID: requestID, Cents: cents}, nil
}

//lock:key="bench:"+id permits=8 wait=1m
func (s *service) limit(ctx context.Context, id string, body func(context.Context)) error {
	body(ctx)
	return nil
}

//lock:key="bench:"+id ticket=ticket wait=1m
func (s *service) submit(_ context.Context, id, ticket string) error { return nil }

type receipt struct {
	ID    string
	Cents int
}
