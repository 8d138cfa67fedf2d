package frameworks_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func init() {
	idempotency.RegisterErrors(status.Error(codes.Unknown, ""), echo.ErrNotFound)
}

// failing returns an idempotent method whose body returns err the first time.
func failing(t *testing.T, err error) func() error {
	locks := lock.NewManager(memstore.New())
	call := idempotency.Call{Lock: lock.Call{Name: "Pay", Lease: lock.Watchdog}, Key: "pay:1", Keep: time.Hour}
	return func() error {
		return idempotency.Do(t.Context(), locks, call, func(context.Context) error {
			defer func() { err = errors.New("the body ran again") }()
			return err
		})
	}
}

func TestGRPCClientSeesTheSameStatusTwice(t *testing.T) {
	declined, err := status.New(codes.FailedPrecondition, "declined").WithDetails(wrapperspb.Int64(1<<53 + 1))
	if err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{declined.Err(), fmt.Errorf("pay: %w", declined.Err())} {
		pay := failing(t, err)
		first, repeat := pay(), pay()
		if !proto.Equal(status.Convert(repeat).Proto(), status.Convert(first).Proto()) || !errors.Is(repeat, declined.Err()) {
			t.Errorf("got %v, and then %v", status.Convert(first).Proto(), status.Convert(repeat).Proto())
		}
	}
}

func TestEchoClientSeesTheSameStatusTwice(t *testing.T) {
	declined := echo.NewHTTPError(http.StatusPaymentRequired, "declined").SetInternal(errors.New("no funds"))
	for _, err := range []*echo.HTTPError{declined, echo.ErrNotFound} {
		e, pay := echo.New(), failing(t, err)
		e.POST("/pay", func(echo.Context) error { return pay() })
		first, _ := post(t, e, "/pay", "", "")
		if repeat, _ := post(t, e, "/pay", "", ""); repeat != first || first.status != err.Code {
			t.Errorf("got %+v, and then %+v", first, repeat)
		}
	}
}
