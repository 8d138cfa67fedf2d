//go:build go1.26

package lockotel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockotel"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// A request is a traced call into a service. It needs a synctest bubble.
type request struct {
	ctx    context.Context
	span   trace.Span
	locks  *lock.Manager
	tracer *lockotel.Tracer
	spans  *tracetest.SpanRecorder
}

func newRequest(t *testing.T, opts ...lockotel.Option) *request {
	r := &request{spans: tracetest.NewSpanRecorder()}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.tracer = lockotel.New(append(opts, lockotel.WithTracerProvider(provider))...)
	r.locks = lock.NewManager(memstore.New(), lock.WithObserver(r.tracer), lock.WithLogger(slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { _ = r.locks.Close() })
	r.ctx, r.span = provider.Tracer("test").Start(t.Context(), "request")
	return r
}

// occupy holds key for d, outside the request's trace.
func (r *request) occupy(key string, d time.Duration) {
	go func() { _ = r.locks.Do(context.Background(), key, sleep(d)) }()
	synctest.Wait()
}

// want ends the request, and compares its spans, each written as
// "parent > name duration [events] error", in the order in which they ended.
func (r *request) want(t *testing.T, want ...string) {
	t.Helper()
	r.span.End()
	names := map[trace.SpanID]string{}
	for _, span := range r.spans.Started() {
		names[span.SpanContext().SpanID()] = span.Name()
	}
	var got []string
	for _, span := range r.spans.Ended() {
		if span.SpanContext().TraceID() != r.span.SpanContext().TraceID() {
			continue
		}
		var events []string
		for _, e := range span.Events() {
			events = append(events, e.Name)
		}
		got = append(got, strings.TrimSpace(fmt.Sprintln(
			names[span.Parent().SpanID()], ">", span.Name(), span.EndTime().Sub(span.StartTime()), events, span.Status().Description)))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func sleep(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestWaitAndHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRequest(t)
		r.occupy("k", 2*time.Second)
		_ = r.locks.Do(r.ctx, "k", func(ctx context.Context) error {
			time.Sleep(time.Second)
			return r.locks.Do(ctx, "k", sleep(3*time.Second), lock.Name("Inner"))
		}, lock.Name("Outer"))
		r.want(t,
			"request > lock.wait Outer 2s []",
			"lock.hold Outer > lock.wait Inner 0s []",
			"lock.hold Outer > lock.hold Inner 3s []",
			"request > lock.hold Outer 4s []",
			"> request 6s []")
	})
}

func TestWaitsThatEndWithoutTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRequest(t)
		r.occupy("k", 3*time.Second)
		_ = r.locks.Do(r.ctx, "k", sleep(0), lock.Wait(time.Second))
		_ = r.locks.Do(r.ctx, "k", sleep(0), lock.Wait(0))
		_ = r.locks.Do(r.ctx, "k", sleep(0), lock.SkipIfBusy())
		_ = r.locks.Do(r.ctx, "", sleep(0))
		r.want(t,
			"request > lock.wait Do 1s [] busy",
			"request > lock.wait Do 0s [] busy",
			"request > lock.wait Do 0s []",
			"> request 1s [lock.failed]")
		time.Sleep(time.Minute)
	})
}

func TestALossIsOneEventOnTheHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRequest(t)
		_ = r.locks.Do(r.ctx, "k", sleep(2*time.Second), lock.Lease(time.Second))
		r.want(t, "request > lock.wait Do 0s []", "request > lock.hold Do 2s [lock.lost] lost", "> request 2s []")
		hold := r.spans.Ended()[1]
		if at := hold.Events()[0].Time.Sub(hold.StartTime()); at > time.Second {
			t.Errorf("the loss is dated %v into a lease of 1s", at)
		}
	})
}

func TestALossIsKeptThoughTheBodyEndsBeforeItIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRequest(t)
		ctx := r.tracer.StartHold(r.ctx, lock.Event{Kind: lock.Acquired, Name: "N", Key: "k"})
		r.tracer.Observe(ctx, lock.Event{Kind: lock.Released, Name: "N", Key: "k", Err: lock.ErrLost})
		r.tracer.Observe(ctx, lock.Event{Kind: lock.Lost, Name: "N", Key: "k"})
		r.want(t, "request > lock.hold N 0s [lock.lost] lost", "> request 0s []")
	})
}

func TestAPanicEndsTheHoldSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRequest(t)
		func() {
			defer func() { _ = recover() }()
			_ = r.locks.Do(r.ctx, "k", func(context.Context) error { panic("bug") })
		}()
		r.want(t, "request > lock.wait Do 0s []", "request > lock.hold Do 0s []", "> request 0s []")
	})
}

func TestOtherEventsGoOnTheCallersSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRequest(t)
		for _, kind := range []lock.EventKind{lock.FellBack, lock.Replayed, lock.OutcomeUnknown, lock.Renewed} {
			core.Lock.Report(r.ctx, r.locks, lock.Event{Kind: kind, Name: "N"})
		}
		r.want(t, "> request 0s [lock.fallback lock.replayed lock.outcome_unknown]")
	})
}

func TestKeysEnterTracesOnlyOnRequest(t *testing.T) {
	const key = "user:ada@example.com\xff"
	traced := func(opts ...lockotel.Option) (text string) {
		synctest.Test(t, func(t *testing.T) {
			r := newRequest(t, opts...)
			_ = r.locks.Do(r.ctx, key, func(ctx context.Context) error {
				_ = r.locks.Do(ctx, key, sleep(0), lock.NoReentry(), lock.Fail(errors.New(key+" is busy")))
				time.Sleep(2 * time.Second)
				return nil
			}, lock.Lease(time.Second))
			_ = core.Lock.Fail(r.ctx, r.locks, lock.ErrKeyReused, "N", key, nil)
			core.Lock.Report(r.ctx, r.locks, lock.Event{Kind: lock.OutcomeUnknown, Name: "N", Key: key, Err: errors.New(key)})
			r.span.End()
			for _, span := range r.spans.Ended() {
				text += span.Name() + " " + span.Status().Description
				attrs := span.Attributes()
				for _, e := range span.Events() {
					attrs = append(attrs, e.Attributes...)
				}
				for _, attr := range attrs {
					text += fmt.Sprintf(" %s=%s\n", attr.Key, attr.Value.AsString())
				}
			}
		})
		return text
	}
	if text := traced(); strings.Contains(text, "ada") || !strings.Contains(text, "error.type=key_reused") {
		t.Errorf("by default:\n%s", text)
	}
	// The strings of OTLP must be valid UTF-8.
	text := traced(lockotel.WithKeys())
	if !strings.Contains(text, `lock.key="user:ada@example.com\xff"`) || !strings.Contains(text, "the fixed lease of 1s ran out") || !utf8.ValidString(text) {
		t.Errorf("with keys:\n%s", text)
	}
}
