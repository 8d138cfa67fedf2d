package lock

// Readers of one key in one process share a grant. One of them asks the store, and
// those that come meanwhile wait for its answer. Later ones join only while the
// grant is fresh, and then ask for a new one, so that a writer in another process
// gets its turn.

// takeShared puts f, a reader, on a shared lease. The caller holds m.mu, which
// takeShared lets go of while it waits.
func (m *Manager) takeShared(f *frame, key string, p params) error {
	h := f.hold
	switch l := m.readers[key]; {
	case l != nil && l.state == held && m.isFresh(l, h, m.now()):
		l.enter(f)
		return nil
	case l == nil || l.state != requested:
		return m.requestShared(f, key, p)
	case l.name == h.name && h.wait != 0:
		w := m.waitInQueue(l, f, p)
		if f.active || w.err != nil {
			return w.err
		}
	}
	// This reader does not wait behind a second local reader. Each reader that gives up
	// loses its place in the store's queue, so behind a series of readers with short
	// waits, this one would never get to the front.
	return m.request(f, newLease(key, h), p)
}

// requestShared asks the store for a lease, and lets in the readers that have waited for it.
func (m *Manager) requestShared(f *frame, key string, p params) error {
	l := newLease(key, f.hold)
	m.readers[key] = l
	if err := m.request(f, l, p); err != nil {
		return err
	}
	for w := l.nextWaiter(); w != nil; w = l.nextWaiter() {
		l.enter(w.frame)
		l.wake(w)
	}
	return nil
}

// stopSharing is for a read lease that has ended, or was never granted. Those who
// waited for it ask the store themselves. The caller holds m.mu.
func (m *Manager) stopSharing(l *lease) {
	if m.readers[l.key] == l {
		delete(m.readers, l.key)
	}
	l.wakeAll(nil)
}
