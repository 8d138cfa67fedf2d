package lock

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// An outage fails every call, so each message gets a few records per window.
const (
	logWindow = 10 * time.Second
	logBurst  = 3
)

// An eventLog writes the events that an operator must hear of.
type eventLog struct {
	logger *slog.Logger // nil for slog's default at the time of writing

	mu      sync.Mutex
	budgets map[string]logBudget // by message
}

type logBudget struct {
	since               time.Time
	written, suppressed int
}

func (l *eventLog) write(ctx context.Context, e *Event) {
	level, message := describe(e)
	if message == "" {
		return
	}
	suppressed, ok := l.allow(message)
	if !ok {
		return
	}
	attrs := []slog.Attr{slog.String("name", e.Name), slog.String("key", e.Key)}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", e.Err.Error()))
	}
	if suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", suppressed))
	}
	logger := l.logger
	if logger == nil {
		logger = slog.Default()
	}
	logger.LogAttrs(ctx, level, message, attrs...)
}

// describe returns no message for what is routine.
func describe(e *Event) (slog.Level, string) {
	switch e.Kind {
	case Lost:
		return slog.LevelError, "lock lost"
	case ReleaseFailed:
		return slog.LevelWarn, "lock release failed"
	case OutcomeUnknown:
		return slog.LevelError, "outcome unknown"
	case TxUnused:
		return slog.LevelWarn, "tx=true body did not use its transaction"
	case Failed:
		switch e.Reason {
		case "unavailable":
			return slog.LevelError, "lock store unavailable"
		case "refused":
			return slog.LevelError, "lock refused"
		case "bad_key", "upgrade", "closed":
			// A method without an error result cannot tell its caller of these.
			return slog.LevelWarn, "lock not taken"
		}
	default:
	}
	return 0, ""
}

// allow reports whether message may be written now, and how many of its
// records were dropped since the last.
func (l *eventLog) allow(message string) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.budgets[message]
	if time.Since(b.since) >= logWindow {
		b.since, b.written = time.Now(), 0
	}
	ok = b.written < logBurst
	if ok {
		b.written++
		suppressed, b.suppressed = b.suppressed, 0
	} else {
		b.suppressed++
	}
	l.budgets[message] = b
	return suppressed, ok
}
