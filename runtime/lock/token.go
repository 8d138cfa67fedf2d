package lock

import "context"

// FencingToken returns the token of the innermost call that ctx belongs to.
// Tokens rise strictly from one writer of a key to the next, so a resource
// that remembers the highest can refuse a holder that was paused past its lease.
//
// There is none outside a lock, under a read lock or a permit, in a fallback, or for a list
// of several keys, where [FencingTokenFor] says which is meant.
func FencingToken(ctx context.Context) (int64, bool) {
	h := holdOf(ctx)
	if h == nil || len(h.keys) != 1 {
		return 0, false
	}
	return h.token(h.keys[0])
}

// FencingTokenFor returns the token under which ctx writes key, whichever of
// the calls that it belongs to took the key.
func FencingTokenFor(ctx context.Context, key string) (int64, bool) {
	for h := holdOf(ctx); h != nil; h = h.outer {
		prefix, err := h.m.keyPrefix(ctx)
		if token, ok := h.token(prefix + key); ok && err == nil {
			return token, true
		}
	}
	return 0, false
}

func (h *Hold) token(key string) (int64, bool) {
	h.m.mu.Lock()
	defer h.m.mu.Unlock()
	for _, f := range h.frames {
		if f.lease.key == key && f.lease.mode == Write {
			return f.token, true
		}
	}
	return 0, false
}
