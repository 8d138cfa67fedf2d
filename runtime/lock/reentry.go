package lock

import (
	"container/list"
	"errors"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A frame is one call's use of one lease. A nested call on the same key adds a
// frame to the same lease, which lasts until its last frame has left.
type frame struct {
	hold   *Hold
	lease  *lease
	parent *frame // the frame that this one re-entered
	token  int64
	index  int32 // among its lease's frames
	mode   Mode
	active bool
	kept   bool // its call has ended, and it lasts until a transaction does
}

// A reentryWaiter is a frame that waits for other frames of the same lease, as when
// several goroutines re-enter one key with one context.
type reentryWaiter struct {
	frame *frame
	ready chan struct{}
}

// enclosingFrame finds the innermost running call of h's context that has key.
// The caller holds m.mu.
func (h *Hold) enclosingFrame(key string) *frame {
	for outer := h.outer; outer != nil; outer = outer.outer {
		if outer.m != h.m {
			continue
		}
		for _, f := range outer.frames {
			if f.active && f.lease.key == key && f.hold == outer {
				return f
			}
		}
	}
	return nil
}

var errKeptRead = errors.New("an earlier call's shared lock lasts until the transaction ends")

// reenter joins f to the lease of its parent, once that lease admits it. The caller
// holds m.mu, which reenter lets go of while it waits.
func (m *Manager) reenter(f *frame, p params) error {
	l, h := f.parent.lease, f.hold
	switch {
	case l.state == lost:
		h.lost = l
		return ErrLost
	case !covers(l.mode, f.mode) && f.parent.kept:
		return errKeptRead
	case !covers(l.mode, f.mode):
		return ErrUpgrade
	case p.noReentry && !f.parent.kept:
		return driver.ErrBusy
	case l.admits(f):
		l.enter(f)
		return nil
	}

	if l.reentering == nil {
		l.reentering = list.New()
	}
	ready := make(chan struct{})
	place := l.reentering.PushBack(reentryWaiter{f, ready})
	h.state = waiting
	m.await(h.ctx.Context, ready, p.deadline)
	if f.active {
		return nil
	}
	l.reentering.Remove(place)
	return driver.ErrBusy
}

// covers reports whether a key held in one mode may be re-entered in another.
func covers(held, wanted Mode) bool { return held == Write || held == wanted || wanted == Read }

// admits reports whether f can run beside every frame but its own ancestors,
// whose bodies are the ones that called it. Calls that re-enter one permit take
// turns as writers do, or goroutines that share a context would exceed the limit.
func (l *lease) admits(f *frame) bool {
	others, exclusive := len(l.frames), l.exclusive
	for ancestor := f.parent; ancestor != nil; ancestor = ancestor.parent {
		if ancestor.active {
			others--
			if ancestor.mode != Read {
				exclusive--
			}
		}
	}
	return others == 0 || f.mode == Read && exclusive == 0
}

func (l *lease) enter(f *frame) {
	f.lease, f.token, f.index, f.active = l, l.token, int32(len(l.frames)), true
	l.frames = append(l.frames, f)
	if f.mode != Read {
		l.exclusive++
	}
}

// leave takes f out, and lets in the re-entering calls that waited for it. A lease
// without frames admits any of them, so it is never freed while one waits.
func (l *lease) leave(f *frame) {
	f.active = false
	last := len(l.frames) - 1
	l.frames[f.index], l.frames[last].index = l.frames[last], f.index
	l.frames[last], l.frames = nil, l.frames[:last]
	if f.mode != Read {
		l.exclusive--
	}
	if l.reentering == nil {
		return
	}
	for place := l.reentering.Front(); place != nil; {
		next := place.Next()
		if waiting := place.Value.(reentryWaiter); l.admits(waiting.frame) {
			l.reentering.Remove(place)
			l.enter(waiting.frame)
			close(waiting.ready)
			if waiting.frame.mode != Read {
				return // it excludes all the rest
			}
		}
		place = next
	}
}
