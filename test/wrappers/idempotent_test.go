package wrappers_test

import (
	"errors"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/idempotent"
)

func TestRepeatsAreReplayed(t *testing.T) {
	locks, _ := newManager(t)
	ctx, p := t.Context(), idempotent.NewLockedPayments(&idempotent.Payments{}, locks)
	for range 2 {
		receipt, err := p.Pay(ctx, &idempotent.PayRequest{OrderID: "o", UserID: "u", RequestID: "r", Cents: 5})
		if err != nil || receipt.Number != 1 {
			t.Errorf("a result: %v, %v", receipt, err)
		}
		var written idempotent.Receipt
		if err := p.Refund(ctx, "r", 5, &written); err != nil || written.Number != 2 {
			t.Errorf("a pointer argument: %v, %v", written, err)
		}
		if count, total, err := p.Settle(1, []string{"a", "b"}); err != nil || count != 2 || total != 3 {
			t.Errorf("two results: %d, %d, %v", count, total, err)
		}
		if echo, err := idempotent.LockedEcho(locks)(ctx, wrapperspb.String("hi")); err != nil || echo.GetValue() != "hi" {
			t.Errorf("a protobuf message: %v, %v", echo, err)
		}
	}
	if p.Runs != 3 {
		t.Errorf("the bodies ran %d times, want once each", p.Runs)
	}
}

func TestRequestsThatMustNotRun(t *testing.T) {
	locks, _ := newManager(t)
	ctx, p := t.Context(), idempotent.NewLockedPayments(&idempotent.Payments{}, locks)
	pay := func(id string, cents int64) error {
		_, err := p.Pay(ctx, &idempotent.PayRequest{OrderID: "o", UserID: "u", RequestID: id, Cents: cents})
		return err
	}
	ticket, err := idempotency.Issue(ctx, locks, time.Hour)
	if err := errors.Join(err, pay("r", 5), p.Submit(ctx, "u", ticket), p.Apply(ctx, "c", idempotent.Confirm{Order: 5})); err != nil {
		t.Fatal(err)
	}
	_, _, noKeys := p.Settle(1, nil)
	for name, test := range map[string]struct{ got, want error }{
		"another amount":      {pay("r", 6), lock.ErrKeyReused},
		"another type":        {p.Apply(ctx, "c", idempotent.Cancel{Order: 5}), lock.ErrKeyReused},
		"an empty request id": {pay("", 5), lock.ErrBadKey},
		"an empty key list":   {noKeys, lock.ErrBadKey},
		"a spent ticket":      {p.Submit(ctx, "u", ticket), lock.ErrBadTicket},
		"no ticket":           {p.Submit(ctx, "u", ""), lock.ErrBadTicket},
	} {
		if !errors.Is(test.got, test.want) {
			t.Errorf("%s: got %v, want %v", name, test.got, test.want)
		}
	}
	if p.Runs != 2 {
		t.Errorf("the bodies ran %d times, want 2", p.Runs)
	}
}
