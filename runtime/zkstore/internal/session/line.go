package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

// ErrInDoubt marks a request that the server may have carried out, or may yet.
var ErrInDoubt = errors.New("no answer from ZooKeeper")

var errClosed = errors.New("the ZooKeeper session is closed")

// A Line sends requests one after the other. A request that its caller gave up
// on stays in the library's hands, and the next does not overtake it.
// A Line is not safe for concurrent use.
type Line struct {
	session   *Session
	abandoned <-chan error // yields once the library has let go of that request
}

// Line returns a new line on the session.
func (s *Session) Line() Line { return Line{session: s} }

// Do runs request, which makes one call on the connection, and returns its
// error. Do returns early if ctx ends or the server is silent for as long as
// patience. Whenever the error is [ErrInDoubt], request may still be running,
// and the caller must not touch what it writes to.
func (l *Line) Do(ctx context.Context, patience time.Duration, request func(*zk.Conn) error) error {
	s := l.session
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	if err := l.ready(ctx, timeout.C); err != nil {
		return err
	}

	// The library would sit out two thirds of the session timeout, by when every
	// hold is lost. After a quarter there is time to keep them on another server.
	silence := time.AfterFunc(s.timeout()/4, s.currentLink().sever)
	answer := make(chan error, 1)
	go func() {
		defer silence.Stop()
		err := request(s.conn)
		if err == nil || slices.Contains(verdicts, err) {
			now := time.Now()
			s.answeredAt.Store(&now)
		} else {
			err = fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
		answer <- err
	}()

	for {
		select {
		case err := <-answer:
			return err
		case <-ctx.Done():
			l.abandoned = answer
			return fmt.Errorf("%w: %w", ErrInDoubt, ctx.Err())
		case <-timeout.C:
		}
		// A server answers in order. While it does, this request's turn is coming.
		left := patience - time.Since(*s.answeredAt.Load())
		if left <= 0 {
			l.abandoned = answer
			return fmt.Errorf("%w in %v", ErrInDoubt, patience.Round(time.Millisecond))
		}
		timeout.Reset(left)
	}
}

// verdicts are the errors by which a server says that it changed nothing.
var verdicts = []error{
	zk.ErrNoNode, zk.ErrNodeExists, zk.ErrNotEmpty, zk.ErrBadVersion,
	zk.ErrNoAuth, zk.ErrInvalidACL, zk.ErrNoChildrenForEphemerals, zk.ErrBadArguments,
}

// ready waits until a request can be sent. One that is handed to the library
// during an outage cannot be taken back.
func (l *Line) ready(ctx context.Context, timeout <-chan time.Time) error {
	s := l.session
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.life.Err() != nil {
			return errClosed
		}
		gate := s.gate()
		if gate == nil && l.abandoned == nil {
			return nil
		}
		select {
		case <-gate:
		case <-l.abandoned:
			l.abandoned = nil
		case <-ctx.Done():
		case <-s.Done():
		case <-timeout:
			return s.unreachable()
		}
	}
}

// gate returns nil if the session is usable, or else what to wait for.
func (s *Session) gate() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !isClosed(s.connected):
		return s.connected
	case !isClosed(s.loggedIn):
		return s.loggedIn
	}
	return nil
}

func (s *Session) unreachable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastErr == nil {
		return errors.New("not connected to a ZooKeeper server that answers")
	}
	// Not wrapped: a dial's timeout must not pass for the caller's own.
	return errors.New("not connected to ZooKeeper: " + s.lastErr.Error())
}
