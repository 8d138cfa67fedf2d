// Package lockotel traces locks with OpenTelemetry: one span for each wait and
// one for each hold, which is the parent of the body's own spans. A span has the
// status Error after a failed wait or a lost lock.
//
// Keys may be personal data, and the texts of errors hold keys. Neither enters
// a trace unless [WithKeys] asks for it.
package lockotel

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockgen/lockgen/runtime/driver/printable"
	"github.com/lockgen/lockgen/runtime/lock"
)

const scope = "github.com/lockgen/lockgen/runtime/lockotel"

// A Tracer is a [lock.Observer] and a [lock.Tracer]. Any number of managers may
// share one.
type Tracer struct {
	tracer   trace.Tracer
	withKeys bool
}

// An Option configures a [Tracer].
type Option func(*Tracer)

// WithTracerProvider sends the spans to provider, in place of the global one.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(t *Tracer) { t.tracer = provider.Tracer(scope) }
}

// WithKeys adds the attributes lock.key and lock.error, the text of an error, to
// spans and their events.
func WithKeys() Option {
	return func(t *Tracer) { t.withKeys = true }
}

// New returns a tracer to give to [lock.WithObserver].
func New(opts ...Option) *Tracer {
	t := &Tracer{tracer: otel.Tracer(scope)}
	for _, opt := range opts {
		opt(t)
	}
	return t
}

// A hold is the span of a running body.
type hold struct {
	span      trace.Span
	name, key string
	lost      sync.Once
}

// holdKey differs per tracer, so that two on one manager each end their own span.
type holdKey struct{ tracer *Tracer }

// StartHold implements [lock.Tracer].
func (t *Tracer) StartHold(ctx context.Context, e lock.Event) context.Context {
	ctx, span := t.tracer.Start(ctx, "lock.hold "+printable.Format(e.Name), t.describeCall(e))
	return context.WithValue(ctx, holdKey{t}, &hold{span: span, name: e.Name, key: e.Key})
}

// Observe implements [lock.Observer].
func (t *Tracer) Observe(ctx context.Context, e lock.Event) {
	switch e.Kind {
	case lock.Acquired, lock.Skipped:
		t.traceWait(ctx, e)
	case lock.Failed:
		// A coarse clock can make a single try take no time.
		if e.Duration > 0 || e.Reason == "busy" {
			t.traceWait(ctx, e)
		} else {
			t.addEvent(trace.SpanFromContext(ctx), "lock.failed", e)
		}
	case lock.Lost:
		if h := t.holdOf(ctx); h != nil && h.name == e.Name {
			t.noteLoss(h, e)
		}
	case lock.Released:
		if h := t.holdOf(ctx); h != nil && h.name == e.Name && h.key == e.Key {
			t.endHold(h, e)
		}
	case lock.FellBack:
		t.addEvent(trace.SpanFromContext(ctx), "lock.fallback", e)
	case lock.Replayed:
		t.addEvent(trace.SpanFromContext(ctx), "lock.replayed", e)
	case lock.OutcomeUnknown:
		t.addEvent(trace.SpanFromContext(ctx), "lock.outcome_unknown", e)
	case lock.TxUnused:
		t.addEvent(trace.SpanFromContext(ctx), "lock.tx_unused", e)
	case lock.Renewed, lock.ReleaseFailed:
		// These happen in the background, outside any trace.
	}
}

// holdOf returns the innermost hold of ctx. That is an outer call's hold if the
// current call has not started its body.
func (t *Tracer) holdOf(ctx context.Context) *hold {
	h, _ := ctx.Value(holdKey{t}).(*hold)
	return h
}

// traceWait writes the span of a wait that has just ended.
func (t *Tracer) traceWait(ctx context.Context, e lock.Event) {
	end := time.Now()
	_, span := t.tracer.Start(ctx, "lock.wait "+printable.Format(e.Name), t.describeCall(e), trace.WithTimestamp(end.Add(-e.Duration)))
	if e.Kind == lock.Skipped {
		span.SetAttributes(attribute.Bool("lock.skipped", true))
	}
	if e.Kind == lock.Failed {
		span.SetStatus(codes.Error, string(e.Reason))
	}
	span.End(trace.WithTimestamp(end))
}

func (t *Tracer) endHold(h *hold, e lock.Event) {
	if e.Err != nil {
		// A body that stops promptly gets here before the watchdog's Lost does.
		t.noteLoss(h, e)
		h.span.SetAttributes(attribute.String("error.type", "lost"))
		h.span.SetStatus(codes.Error, "lost")
	}
	h.span.End()
}

func (t *Tracer) noteLoss(h *hold, e lock.Event) {
	h.lost.Do(func() { t.addEvent(h.span, "lock.lost", e) })
}

func (t *Tracer) addEvent(span trace.Span, name string, e lock.Event) {
	span.AddEvent(name, trace.WithAttributes(t.attributes(e)...))
}

func (t *Tracer) describeCall(e lock.Event) trace.SpanStartOption {
	return trace.WithAttributes(append(t.attributes(e),
		attribute.String("lock.mode", e.Mode.String()),
		attribute.Bool("lock.reentered", e.Reentered),
	)...)
}

func (t *Tracer) attributes(e lock.Event) []attribute.KeyValue {
	attrs := []attribute.KeyValue{attribute.String("lock.name", printable.Format(e.Name))}
	if e.Reason != "" {
		attrs = append(attrs, attribute.String("error.type", string(e.Reason)))
	}
	if t.withKeys && e.Key != "" {
		attrs = append(attrs, attribute.String("lock.key", printable.Format(e.Key)))
	}
	if t.withKeys && e.Err != nil {
		attrs = append(attrs, attribute.String("lock.error", printable.Format(e.Err.Error())))
	}
	return attrs
}
