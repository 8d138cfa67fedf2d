package refused

import "context"

type Failure struct{}

func (*Failure) Error() string { return "" }

type S struct{}

//lock:key="a"
func (s *S) NoResult(ctx context.Context) {}

//lock:key="a"
func (s *S) NoError(ctx context.Context) int { return 0 }

//lock:key="a"
func (s *S) OwnError(ctx context.Context) *Failure { return nil }

//lock:key="a" onbusy=skip
func (s *S) SkipWithResult(ctx context.Context) (int, error) { return 0, nil }

//lock:key="a" onbusy=skip tx=true
func (s *S) TxWithoutError(ctx context.Context) {}

//lock:key="a"
func (s *S) Undefined(order Order) error { return nil }

//lock:key="a" fallback=stale
func (s *S) FallbackDiffers(ctx context.Context) error { return nil }

//lock:key="a" fallback=stael
func (s *S) FallbackMisspelt(id string) error { return nil }

//lock:key="a" fallback=s.stale
func (s *S) FallbackWithReceiver(id string) error { return nil }

//lock:key="a" fallback=FallbackItself
func (s *S) FallbackItself(id string) error { return nil }

//lock:key="a" fallback=locked
func (s *S) FallbackLocked(id string) error { return nil }

//lock:key="b"
func (s *S) locked(id string) error { return nil }

func (s *S) stale(id string) error { return nil }
