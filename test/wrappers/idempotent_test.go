package wrappers_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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

func TestLockKeysArePartOfTheRequest(t *testing.T) {
	locks, _ := newManager(t)
	cancel := func(booking string) (string, error) {
		return idempotent.NewLockedBooking(&idempotent.Booking{ID: booking}, locks).Cancel(t.Context(), "r1")
	}
	for range 2 {
		if got, err := cancel("A"); got != "cancelled A" || err != nil {
			t.Errorf("got %q and %v", got, err)
		}
	}
	if got, err := cancel("B"); !errors.Is(err, lock.ErrKeyReused) {
		t.Errorf("another booking got %q and %v", got, err)
	}
	register := idempotent.LockedRegister(locks)
	if err := register(t.Context(), idempotent.Signup{Name: "ann", Tenant: "north"}); err != nil {
		t.Fatal(err)
	}
	if err := register(t.Context(), idempotent.Signup{Name: "ann", Tenant: "south"}); !errors.Is(err, lock.ErrKeyReused) {
		t.Errorf("a key from a field that is not compared: %v", err)
	}
}

func TestClientsWithoutAKeyAreLockedAndNotRecorded(t *testing.T) {
	locks, store := newManager(t)
	shop := idempotent.NewLockedShop(&idempotent.Shop{}, locks)
	for i, c := range []struct {
		header *idempotent.Header
		want   string
	}{
		{&idempotent.Header{Key: "k"}, `{"order":9007199254740993}`},
		{nil, `{"order":9007199254740994}`},
		{&idempotent.Header{}, `{"order":9007199254740995}`},
		{&idempotent.Header{Key: "k"}, `{"order":9007199254740993}`},
	} {
		result, err := shop.Checkout(t.Context(), idempotent.Checkout{Cart: "1", Header: c.header})
		if text, _ := json.Marshal(result); err != nil || string(text) != c.want {
			t.Errorf("call %d: got %s and %v, want %s", i, text, err, c.want)
		}
	}
	if keys := store.keys(); !slices.Equal(keys, []string{"cart:1", "cart:1", "cart:1"}) {
		t.Errorf("locked %q", keys)
	}
}

func TestOnErrorDecidesWhetherARetryRuns(t *testing.T) {
	locks, _ := newManager(t)
	declined := errors.New("declined")
	shop := idempotent.NewLockedShop(&idempotent.Shop{Err: declined}, locks)
	for range 2 {
		_, replayed := shop.Checkout(t.Context(), idempotent.Checkout{Cart: "1", Header: &idempotent.Header{Key: "k"}})
		_, rerun := shop.Notify(t.Context(), "n")
		if !errors.Is(replayed, declined) || !errors.Is(rerun, declined) {
			t.Errorf("got %v and %v", replayed, rerun)
		}
	}
	shop.Err = nil
	for _, want := range []fmt.Stringer{time.Second, nil} {
		if got, err := shop.Notify(t.Context(), "n"); got != want || err != nil || shop.Runs != 4 {
			t.Errorf("got %v and %v after %d runs, want %v after 4", got, err, shop.Runs, want)
		}
	}
}
