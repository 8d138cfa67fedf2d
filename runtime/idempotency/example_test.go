package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// pay stands for the generated wrapper of a method with idempotent="pay:"+id.
func pay(ctx context.Context, locks *lock.Manager, id string, gatewayErr error) (receipt string, err error) {
	err = idempotency.Do(ctx, locks, idempotency.Call{
		Lock:    lock.Call{Name: "Pay", Wait: 5 * time.Second, Lease: lock.Watchdog},
		Key:     "pay:" + id,
		Keep:    24 * time.Hour,
		Results: []any{&receipt},
	}, func(context.Context) error {
		fmt.Println("charging")
		receipt = "receipt 17"
		return gatewayErr
	})
	return receipt, err
}

func ExampleDetectReplay() {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()

	for range 2 {
		ctx, replayed := idempotency.DetectReplay(context.Background())
		receipt, err := pay(ctx, locks, "1001", nil)
		fmt.Println(receipt, err, replayed())
	}
	// Output:
	// charging
	// receipt 17 <nil> false
	// receipt 17 <nil> true
}

func ExampleResolve() {
	ctx := context.Background()
	locks := lock.NewManager(memstore.New(), quiet)
	defer locks.Close()

	_, err := pay(ctx, locks, "1001", lock.Unknown(errors.New("the gateway hung up")))
	fmt.Println(err)
	_, err = pay(ctx, locks, "1001", nil)
	fmt.Println(err)

	record, err := idempotency.Lookup(ctx, locks, "pay:1001")
	if err != nil {
		log.Print(err)
		return
	}
	// The gateway's own records show that the charge went through.
	if err := idempotency.Resolve(ctx, locks, record.Key, record.Attempt, idempotency.Done("receipt 17")); err != nil {
		log.Print(err)
	}
	fmt.Println(pay(ctx, locks, "1001", nil))
	// Output:
	// charging
	// the gateway hung up
	// Pay: outcome is unknown (key "pay:1001")
	// receipt 17 <nil>
}

func ExampleIssue() {
	ctx := context.Background()
	locks := lock.NewManager(memstore.New())
	defer locks.Close()

	ticket, err := idempotency.Issue(ctx, locks, 30*time.Minute)
	if err != nil {
		log.Print(err)
		return
	}
	// The form is submitted twice, to a method with ticket=form.Ticket.
	submit := idempotency.Call{
		Lock:        lock.Call{Name: "Submit", Key: "cart:7", Lease: lock.Watchdog},
		NeedsTicket: true,
		Ticket:      ticket,
	}
	for range 2 {
		fmt.Println(idempotency.Do(ctx, locks, submit, func(context.Context) error { return nil }))
	}
	// Output:
	// <nil>
	// Submit: ticket is not valid
}

// A StatusError stands for the error type of a web framework, or of gRPC.
type StatusError struct{ Code int }

func (e *StatusError) Error() string { return http.StatusText(e.Code) }

func ExampleRegisterErrors() {
	idempotency.RegisterErrors(&StatusError{})

	locks := lock.NewManager(memstore.New())
	defer locks.Close()
	for range 2 {
		_, err := pay(context.Background(), locks, "1001", &StatusError{Code: 402})
		fmt.Printf("%T: %[1]v\n", err)
	}
	// Output:
	// charging
	// *idempotency_test.StatusError: Payment Required
	// *idempotency_test.StatusError: Payment Required
}

var quiet = lock.WithLogger(slog.New(slog.NewTextHandler(io.Discard, nil)))
