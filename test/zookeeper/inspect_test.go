package zookeeper_test

import (
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestInspectorSeesHoldersAndEvictsOnlyThem(t *testing.T) {
	s := newSite(t)
	store, operator := s.store(), s.store()
	for range 2 {
		s.acquire(s.claim(store, request("a/b", driver.Read, long)))
	}
	writer := s.hold(store, "k")
	_, granted := s.enqueue(store, "k", driver.Read)

	shared, err := operator.Lock(t.Context(), "a/b")
	must(t, err)
	if len(shared.Holders) != 2 || shared.Holders[1].Mode != driver.Read || shared.Waiters != 0 {
		t.Errorf("two readers: %+v", shared)
	}
	lock, err := operator.Lock(t.Context(), "k")
	must(t, err)
	if len(lock.Holders) != 1 || lock.Waiters != 1 {
		t.Fatalf("a writer and a waiter: %+v", lock)
	}
	holder := lock.Holders[0]
	if holder.Process != driver.ThisProcess() || holder.Name != "Test" || holder.Mode != driver.Write || holder.Age > long {
		t.Errorf("the writer: %+v", holder)
	}

	for _, owner := range append(s.children("k"), "", "../a%2Fb/"+shared.Holders[0].Owner) {
		if owner == holder.Owner {
			continue
		}
		if evicted, err := operator.Evict(t.Context(), "k", owner); evicted || err != nil {
			t.Errorf("evicting %q: %v, %v", owner, evicted, err)
		}
	}
	if evicted, err := operator.Evict(t.Context(), "k", holder.Owner); !evicted || err != nil {
		t.Fatalf("evicting the holder: %v, %v", evicted, err)
	}
	must(t, <-granted)
	_, err = s.renew(store, writer, long)
	wantErr(t, err, driver.ErrLost)
}

func TestAllLocksListsHeldKeysOnly(t *testing.T) {
	s := newSite(t)
	store := s.store()
	for lock, err := range store.AllLocks(t.Context()) {
		t.Errorf("before the root exists: %+v, %v", lock, err)
	}
	s.release(s.hold(store, "freed"))
	s.create("/empty", "", zk.FlagPersistent)
	s.create("/java", "", zk.FlagPersistent)
	s.create("/java/_c_1-lock-", "its address", zk.FlagEphemeralSequential)

	var locks []driver.Lock
	for lock, err := range store.AllLocks(t.Context()) {
		must(t, err)
		locks = append(locks, lock)
	}
	if len(locks) != 1 || locks[0].Key != "java" || locks[0].Holders[0].Owner != "_c_1-lock-0000000000" {
		t.Errorf("listed %+v", locks)
	}
}
