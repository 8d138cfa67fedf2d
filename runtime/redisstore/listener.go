package redisstore

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// linger is how long a subscription outlives its last waiter, so that a hot
	// key does not subscribe anew for each.
	linger = 200 * time.Millisecond

	// A connection that is silent despite pings is replaced.
	pingEvery   = time.Second
	pingTimeout = 2 * pingEvery
)

// A listener keeps one pub/sub connection to a node for as long as claims wait
// there. Messages only save time: the waiters' heartbeats find every grant too.
type listener struct {
	node   *node
	failed atomic.Bool // the last subscription failed, so waiters should poll

	mu      sync.Mutex
	wanted  map[string]*subscription // by channel
	changed chan struct{}            // not nil while the listener runs
}

// A subscription has the waiters on one channel.
type subscription struct {
	waiters   map[*waiter]bool
	woken     time.Time
	idleSince time.Time
}

func (l *listener) join(w *waiter, asked time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.wanted, l.changed = map[string]*subscription{}, make(chan struct{}, 1)
		go l.run(l.changed)
	}
	for _, channel := range w.channels {
		if l.wanted[channel] == nil {
			l.wanted[channel] = &subscription{waiters: map[*waiter]bool{}}
			select {
			case l.changed <- struct{}{}:
			default:
			}
		}
		i := l.wanted[channel]
		i.waiters[w] = true
		if !i.woken.Before(asked) {
			w.notify(notice{}) // w missed a wake-up while its request was under way
		}
	}
}

func (l *listener) leave(w *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, channel := range w.channels {
		delete(l.wanted[channel].waiters, w)
		l.wanted[channel].idleSince = time.Now()
	}
}

// wake has the waiters on channel ask again, and reports whether it is wanted.
func (l *listener) wake(channel string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.wanted[channel]
	if i == nil {
		return false
	}
	i.woken = time.Now()
	for w := range i.waiters {
		w.notify(notice{})
	}
	return true
}

// update says how subscribed differs from what is wanted. If nothing is, the
// listener counts as stopped from here on.
func (l *listener) update(subscribed map[string]bool) (add, drop []string, stopped bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for channel, i := range l.wanted {
		switch {
		case len(i.waiters) == 0 && time.Since(i.idleSince) > linger:
			delete(l.wanted, channel)
			if subscribed[channel] {
				drop = append(drop, channel)
			}
		case !subscribed[channel]:
			add = append(add, channel)
		}
	}
	if len(l.wanted) == 0 {
		l.changed = nil
	}
	return add, drop, l.changed == nil
}

func (l *listener) run(changed <-chan struct{}) {
	tick := time.NewTicker(linger / 4)
	defer tick.Stop()
	for failures := 0; !l.subscribe(changed, tick.C); failures++ {
		channels, _, stopped := l.update(nil)
		if stopped {
			return
		}
		failedBefore := l.failed.Swap(true)
		if !failedBefore {
			failures = 0
			for _, channel := range channels {
				l.wake(channel)
			}
		}
		time.Sleep(driver.Backoff(failures))
	}
}

// subscribe serves one connection, until it fails or nobody waits.
func (l *listener) subscribe(changed <-chan struct{}, tick <-chan time.Time) (stopped bool) {
	ctx := context.Background()
	conn := l.node.client.Subscribe(ctx)
	defer func() { _ = conn.Close() }() // also ends receive
	subscribe, unsubscribe := conn.Subscribe, conn.Unsubscribe
	if l.node.store.cluster != nil {
		subscribe, unsubscribe = conn.SSubscribe, conn.SUnsubscribe
	}

	subscribed, pinged := map[string]bool{}, time.Now()
	var broken chan struct{}
	for {
		add, drop, stopped := l.update(subscribed)
		if stopped {
			return true
		}
		// One channel a command, since a command cannot span slots.
		for _, channel := range add {
			subscribed[channel] = true
			if err := subscribe(ctx, channel); err != nil {
				return false
			}
		}
		for _, channel := range drop {
			delete(subscribed, channel)
			if err := unsubscribe(ctx, channel); err != nil {
				return false
			}
		}
		if time.Since(pinged) > pingEvery {
			pinged = time.Now()
			if err := conn.Ping(ctx); err != nil {
				return false
			}
		}
		if broken == nil {
			broken = make(chan struct{})
			go l.receive(conn, broken)
		}
		select {
		case <-changed:
		case <-tick:
		case <-broken:
			return false
		}
	}
}

func (l *listener) receive(conn *redis.PubSub, broken chan<- struct{}) {
	defer close(broken)
	s := l.node.store
	for {
		received, err := conn.ReceiveTimeout(context.Background(), pingTimeout)
		if err != nil {
			return
		}
		switch m := received.(type) {
		case *redis.Message:
			if strings.HasSuffix(m.Channel, s.id) {
				s.waiters.deliver(m.Payload)
			} else if m.Payload != "" {
				l.wake(m.Channel) // Redisson's
			}
		case *redis.Subscription:
			// What was published before this moment is lost.
			wanted := l.wake(m.Channel)
			if !strings.HasSuffix(m.Kind, "unsubscribe") {
				l.failed.Store(false)
			} else if wanted {
				return // the server has ended it, because the slot has moved
			}
		}
	}
}
