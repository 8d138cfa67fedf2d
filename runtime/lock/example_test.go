package lock_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func ExampleManager_Do() {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()

	err := locks.Do(context.Background(), "order:1001", func(ctx context.Context) error {
		// The body's context re-enters. Any other has to wait.
		fmt.Println(locks.Do(ctx, "order:1001", nothing))
		fmt.Println(locks.Do(context.Background(), "order:1001", nothing, lock.Wait(0)))
		return nil
	}, lock.Name("ShipOrder"), lock.Wait(3*time.Second))
	fmt.Println(err)
	// Output:
	// <nil>
	// system busy, try again later
	// <nil>
}

func ExampleFencingToken() {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()

	var highest int64 // kept by the resource, such as a column of the row
	write := func(ctx context.Context) error {
		token, _ := lock.FencingToken(ctx)
		if token < highest {
			return errors.New("a later holder has written")
		}
		highest = token
		return nil
	}

	var paused context.Context
	_ = locks.Do(context.Background(), "report", func(ctx context.Context) error { paused = ctx; return nil })
	fmt.Println(locks.Do(context.Background(), "report", write))
	fmt.Println(write(paused))
	// Output:
	// <nil>
	// a later holder has written
}

func ExampleWithErrorMapper() {
	locks := lock.NewManager(memstore.New(), lock.WithErrorMapper(func(e *lock.Error) error {
		if errors.Is(e, lock.ErrBadKey) {
			return fmt.Errorf("invalid request to %s", e.Name)
		}
		return e
	}))
	defer locks.Close()

	fmt.Println(locks.Do(context.Background(), "", nothing, lock.Name("Pay")))
	// Output: invalid request to Pay
}

func ExampleManager_Lock() {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()

	update := func(ctx context.Context, id string) (err error) {
		hold, err := locks.Lock(ctx, "order:"+id)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, hold.Unlock()) }()
		return save(hold.Context(), id)
	}
	fmt.Println(update(context.Background(), "1001"))
	// Output:
	// saved 1001
	// <nil>
}

func save(_ context.Context, id string) error {
	fmt.Println("saved", id)
	return nil
}

func ExampleManager_Lead() {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	relayOutbox := func(context.Context) { fmt.Println("relaying"); stop() }

	err := locks.Lead(ctx, "outbox-relay", func(ctx context.Context) error {
		for ctx.Err() == nil {
			relayOutbox(ctx)
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// relaying
	// context canceled
}

func ExamplePermits() {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()
	ctx := context.Background()

	for range 3 {
		hold, err := locks.Lock(ctx, "gateway", lock.Permits(2), lock.Wait(0))
		fmt.Println(err)
		if err == nil {
			defer func() { _ = hold.Unlock() }()
		}
	}
	// Output:
	// <nil>
	// <nil>
	// system busy, try again later
}

func ExampleWithNamespace() {
	store := memstore.New()
	locks := lock.NewManager(store, lock.WithNamespace(tenantOf))
	defer locks.Close()

	ctx := context.WithValue(context.Background(), tenantKey{}, "acme")
	_ = locks.Do(ctx, "invoice:7", func(context.Context) error {
		fmt.Println(locks.Snapshot()[0].Keys)
		return nil
	})
	// Output: [acme/invoice:7]
}

func nothing(context.Context) error { return nil }
