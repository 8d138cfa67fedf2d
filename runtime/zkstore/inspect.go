package zkstore

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Lock implements [driver.Inspector]. A holder's Owner is the name of its node,
// and its Age compares the server's clock with this machine's.
func (s *Store) Lock(ctx context.Context, key string) (driver.Lock, error) {
	lock, dir, sender := driver.Lock{Key: key}, s.dir(key), sender{session: s.first}
	if key == "" {
		return lock, nil
	}
	children, err := sender.listLatest(ctx, dir)
	if err != nil {
		return lock, withPath(dir, err)
	}
	q, _ := newQueue(children)
	front := q.front()
	lock.Waiters = len(q) - len(front)
	for _, n := range front {
		seen, err := sender.get(ctx, dir+"/"+string(n))
		switch label := decodeLabel(seen.data); {
		case errors.Is(err, zk.ErrNoNode):
		case err != nil:
			return lock, withPath(dir, err)
		case label.WaitingIn != "":
			lock.Waiters++
		default:
			lock.Holders = append(lock.Holders, driver.Holder{
				Process: driver.Process{Host: label.Host, PID: label.PID},
				Owner:   string(n),
				Name:    label.Name,
				Mode:    n.mode(),
				Age:     max(time.Since(time.UnixMilli(seen.Mtime)), 0),
			})
		}
	}
	return lock, nil
}

// AllLocks implements [driver.Inspector]. ZooKeeper cannot page, so the names of
// the keys come in one reply; each is described only when its turn comes.
func (s *Store) AllLocks(ctx context.Context) iter.Seq2[driver.Lock, error] {
	return func(yield func(driver.Lock, error) bool) {
		sender, root := sender{session: s.first}, cmp.Or(s.root, "/")
		names, err := sender.listLatest(ctx, root)
		if err != nil {
			yield(driver.Lock{}, withPath(root, err))
			return
		}
		for _, name := range names {
			key, isKey := unescape(name)
			if !isKey {
				continue
			}
			lock, err := s.Lock(ctx, key)
			if err == nil && len(lock.Holders) == 0 {
				continue
			}
			if !yield(lock, err) || err != nil {
				return
			}
		}
	}
}

// Evict implements [driver.Inspector]. A Curator client is not told: it goes on
// as if it held the key.
func (s *Store) Evict(ctx context.Context, key, owner string) (bool, error) {
	lock, err := s.Lock(ctx, key)
	if err != nil || !slices.ContainsFunc(lock.Holders, func(h driver.Holder) bool { return h.Owner == owner }) {
		return false, err
	}
	sender, dir := sender{session: s.first}, s.dir(key)
	if err := sender.delete(ctx, dir+"/"+owner, anyVersion); err != nil {
		return false, withPath(dir, ignore(err, zk.ErrNoNode))
	}
	_ = sender.deleteIfEmpty(ctx, dir) // the key is free either way, and the server removes empty containers
	return true, nil
}
