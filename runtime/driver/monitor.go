package driver

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/internal/errtree"
)

const (
	// downAfter is how long a ping must go unanswered before its server counts as
	// down. It allows for a TCP and TLS handshake from the other side of the world.
	downAfter = 2 * time.Second

	// firstDownAfter takes its place until the server has answered a request, unless it has
	// just been silent. A new process has no open connection that could show that the server
	// is only slow to log clients in, as it may be when many processes start at once.
	firstDownAfter = MaxReplyTimeout

	// stillDownAfter is how many ticks a ping must go unanswered if the one before it
	// was too. Without it, every call in such an outage would take downAfter.
	stillDownAfter = 2

	// repingAfter is the pause after a ping that the client library has timed out.
	repingAfter = 100 * time.Millisecond
)

// A Monitor decides whether one server is down, which is the only condition
// under which a fallback runs without its lock. A failed request proves nothing:
// the server may be busy or far, or the fault may lie in this process, while
// other processes hold keys there. So a server is down only if a ping cannot
// reach it or is told that it serves nobody, and no request is answered meanwhile.
type Monitor struct {
	ping    func(context.Context) error
	answers atomic.Uint64
	waiters atomic.Int64 // calls of Await
	timers  sync.Pool

	mu            sync.Mutex
	running, last *probe
}

// A probe is one ping and its verdict. All calls that ask while it runs share it.
type probe struct {
	answers uint64        // the monitor's count when the probe began
	silent  chan struct{} // closed once the ping has gone unanswered for stillDownAfter ticks
	done    chan struct{} // closed once err and ended are set
	err     error
	ended   time.Time

	failure atomic.Pointer[error] // of the latest try that failed, for a call that cannot wait for the verdict
}

// justFoundSilence reports whether p, which has ended or is nil, has just found the server silent.
func (p *probe) justFoundSilence() bool {
	return p != nil && errors.Is(p.err, ErrDown) && errors.Is(p.err, ErrNoReply) && time.Since(p.ended) < downAfter
}

// NewMonitor returns a monitor that runs no goroutine until a request fails or is slow.
//
// ping asks the server for a sign of life, if it can on a connection that no other
// work holds up. It returns nil if the server is serving, an error from [Down] if
// it is not, and any other error if it cannot tell. It should wait for as long as
// its context lasts. An error from Down that wraps a timeout only leads to another ping.
func NewMonitor(ping func(context.Context) error) *Monitor { return &Monitor{ping: ping} }

// Answered notes that the server has carried out a request.
func (m *Monitor) Answered() { m.answers.Add(1) }

// Progress counts the calls of Answered. It serves as the progress of any request
// that waits in one queue with all the others.
func (m *Monitor) Progress() uint64 { return m.answers.Load() }

// Check returns nil if the server is serving, and an error that matches [ErrDown]
// if it is down. Any other error says why the monitor cannot tell.
func (m *Monitor) Check(ctx context.Context) error {
	m.mu.Lock()
	last, p := m.last, m.startProbe()
	m.mu.Unlock()

	// Only silence is slow to prove. Any other outage fails the new ping at once.
	var stillDown <-chan struct{}
	if last.justFoundSilence() {
		stillDown = p.silent
	}
	for {
		select {
		case <-p.done:
			return p.err
		case <-stillDown:
			if m.Progress() == last.answers {
				return last.err
			}
			stillDown = nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// recentProbe returns known if that is a probe, and otherwise one that is running
// or has only just ended.
func (m *Monitor) recentProbe(known *probe) *probe {
	if known != nil {
		return known
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last != nil && time.Since(m.last.ended) < tick {
		return m.last
	}
	return m.startProbe()
}

// startProbe returns the running probe, after it has started one if need be.
// The caller holds m.mu.
func (m *Monitor) startProbe() *probe {
	if m.running == nil {
		p := &probe{answers: m.Progress(), silent: make(chan struct{}), done: make(chan struct{})}
		m.running = p
		limit := downAfter
		if p.answers == 0 && !m.last.justFoundSilence() {
			limit = firstDownAfter
		}
		go func() {
			p.err = m.judge(p, limit)
			if errors.Is(p.err, ErrDown) && m.Progress() != p.answers {
				p.err = nil
			}
			m.mu.Lock()
			defer m.mu.Unlock()
			p.ended, m.running, m.last = time.Now(), nil, p
			close(p.done)
		}()
	}
	return m.running
}

// judge pings the server until it has been silent for the limit, and returns what [Monitor.Check] does.
func (m *Monitor) judge(p *probe, limit time.Duration) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	results := make(chan error, 1)
	go func() {
		// A timeout inside the client may be short, and it runs on while this process
		// is starved. So it counts as no answer, and only await judges the silence.
		for {
			err := Retry(ctx, time.Now(), RetryLimit, func() error {
				err := m.ping(ctx)
				if err != nil {
					p.failure.Store(&err)
				}
				return err
			})
			if !errors.Is(err, ErrDown) || !errtree.HasTimeout(err) {
				results <- err
				return
			}
			if Sleep(ctx, repingAfter) != nil {
				return
			}
		}
	}()
	ticks := 0
	result, err := await(ctx, m, time.Now().Add(limit-DeadlineGrace), nil, results, func() {
		ticks++
		if ticks == stillDownAfter {
			close(p.silent)
		}
	})
	switch {
	case errors.Is(err, ErrNoReply):
		return Down(err)
	case err != nil:
		return err
	case errors.Is(result, ErrRefused):
		return Refuse("%v", result) // without the mark of Down, which a failed handshake may carry
	case isOutOfSockets(result):
		return errors.New("this machine cannot open another connection: " + result.Error())
	}
	return result
}
