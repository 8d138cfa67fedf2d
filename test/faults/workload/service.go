package workload

import (
	"context"
	"errors"
	"strconv"
	"time"
)

//go:generate go tool lockgen

// fixedLease is the lease of Fixed.
const fixedLease = 600 * time.Millisecond

// keptFor is how long Keep leaves its key taken.
const keptFor = time.Second

// permits is how many calls of Limit may hold a key.
const permits = 2

var errFellBack = errors.New("the fallback ran")

// A job is the argument of every method of the service. The methods only carry
// the directives: what a body does is up to the caller.
type job struct {
	keys    []int64 // of the locks, or else one request
	wait    time.Duration
	body    func(context.Context) error
	receipt int64 // the result of an idempotent body
	ticket  string
}

func keyName(key int64) string { return "k:" + strconv.FormatInt(key, 10) }

type service struct{}

//lock:key=keyName(j.keys[0]) wait=j.wait
func (*service) Write(ctx context.Context, j job) error { return j.body(ctx) }

//lock:key=keyName(j.keys[0]) wait=j.wait mode=read
func (*service) Read(ctx context.Context, j job) error { return j.body(ctx) }

//lock:key=map(j.keys, keyName(#)) wait=j.wait
func (*service) WriteAll(ctx context.Context, j job) error { return j.body(ctx) }

//lock:key=map(j.keys, keyName(#)) wait=j.wait mode=read
func (*service) ReadAll(ctx context.Context, j job) error { return j.body(ctx) }

//lock:key=keyName(j.keys[0]) wait=j.wait lease=fixedLease
func (*service) Fixed(ctx context.Context, j job) error { return j.body(ctx) }

//lock:key=keyName(j.keys[0]) wait=j.wait atleast=keptFor
func (*service) Keep(ctx context.Context, j job) error { return j.body(ctx) }

//lock:key=keyName(j.keys[0]) wait=j.wait permits=permits
func (*service) Limit(ctx context.Context, j job) error { return j.body(ctx) }

//lock:key=keyName(j.keys[0]) wait=j.wait fallback=Unlocked
func (*service) WriteOrFallBack(ctx context.Context, j job) error { return j.body(ctx) }

func (*service) Unlocked(context.Context, job) error { return errFellBack }

//lock:key="form:"+j.keys[0] wait=j.wait ticket=j.ticket
func (*service) Submit(ctx context.Context, j job) error { return j.body(ctx) }

//lock:key="order:"+j.keys[0] wait=j.wait
//lock:idempotent="charge:"+j.keys[0] same=j.keys
func (*service) Pay(ctx context.Context, j job) (int64, error) { return j.receipt, j.body(ctx) }

//lock:key="order:"+j.keys[0] wait=j.wait tx=true
//lock:idempotent="book:"+j.keys[0] same=j.keys
func (*service) Book(ctx context.Context, j job) (int64, error) { return j.receipt, j.body(ctx) }

//lock:idempotent="note:"+j.keys[0] same=j.keys wait=j.wait keep=5s
func (*service) Note(ctx context.Context, j job) (int64, error) { return j.receipt, j.body(ctx) }
