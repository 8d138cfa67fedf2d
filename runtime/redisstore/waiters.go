package redisstore

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A notice tells a waiter of a grant made on one of its heartbeats or, without a
// token, just to ask again.
type notice struct {
	heartbeat, token int64
}

// A waiter is a claim that is being acquired.
type waiter struct {
	claim *claim
	timer *time.Timer

	// notices has room for one notice, and the listener drops any further one. If a dropped
	// notice told of a grant, the waiter learns of that grant from its next heartbeat.
	notices chan notice

	node     *node // on which it listens
	channels []string
}

// waiters routes what the listeners hear.
type waiters struct {
	mu       sync.Mutex
	bySerial map[uint64]*waiter
}

func (ws *waiters) add(w *waiter, c *claim) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.bySerial == nil {
		ws.bySerial = map[uint64]*waiter{}
	}
	w.claim = c
	ws.bySerial[c.serial] = w
}

func (ws *waiters) remove(w *waiter) {
	ws.mu.Lock()
	delete(ws.bySerial, w.claim.serial)
	ws.mu.Unlock()
	if w.node != nil {
		w.node.listener.leave(w)
	}
	w.claim, w.node, w.channels = nil, nil, w.channels[:0]
}

// deliver passes on a message of queue.lua: "serial heartbeat token".
func (ws *waiters) deliver(message string) {
	var numbers [3]int64
	for i := range numbers {
		var field string
		field, message, _ = strings.Cut(message, " ")
		numbers[i], _ = strconv.ParseInt(field, 10, 64)
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.bySerial[uint64(numbers[0])]; w != nil {
		w.notify(notice{heartbeat: numbers[1], token: numbers[2]})
	}
}

func (w *waiter) notify(n notice) {
	select {
	case w.notices <- n:
	default:
	}
}

// clear drops a notice that the coming request makes needless.
func (w *waiter) clear() {
	select {
	case <-w.notices:
	default:
	}
}

// listen makes sure that w hears what is published for it on n after asked.
func (w *waiter) listen(n *node, asked time.Time) {
	if w.node == n {
		return
	}
	if w.node != nil {
		w.node.listener.leave(w)
	}
	s, names := n.store, &w.claim.names
	w.node, w.channels = n, append(w.channels[:0], s.scopeOf(names.slot).wake)
	if java := redissonChannel(names.lock); s.redisson && (s.cluster == nil || slotOf(java) == names.slot) {
		w.channels = append(w.channels, names.queue+goWaitersSuffix, java)
	}
	n.listener.join(w, asked)
}

// await returns the next notice, or an empty one after the timeout.
func (w *waiter) await(ctx context.Context, timeout time.Duration) (n notice, err error) {
	if w.timer == nil {
		w.timer = time.NewTimer(timeout)
	}
	w.timer.Reset(timeout)
	defer w.timer.Stop()
	select {
	case n = <-w.notices:
	case <-w.timer.C:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return n, err
}
