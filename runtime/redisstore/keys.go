package redisstore

import (
	"strconv"
	"strings"
	"sync"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Everything but the locks themselves is kept under the prefix plus helperMark,
// whose digit is the version of the layout.
const (
	reservedMark = "~lockgen"
	helperMark   = reservedMark + "1:"
	escapeMark   = helperMark + "lock:" // for a user's key that starts with reservedMark
)

// The queue's name plus one of these names another helper of the same lock.
const (
	waitersSuffix   = "w"
	readersSuffix   = "r"
	yieldSuffix     = "y"
	goWaitersSuffix = "g" // a channel
)

// permitsMark and the limit follow the name in a permit's request. The scripts of the
// first release take them for part of the name, and hand such a waiter only a free key.
const permitsMark = " permits="

// A keyspace turns users' keys into the names of Redis keys.
type keyspace struct {
	prefix string
}

func (k keyspace) check() error {
	if strings.Contains(k.prefix, "{") && hashed(k.prefix) == k.prefix {
		return driver.Refuse("redisstore: the prefix %q has a brace that opens no hash tag, which would put a lock and its queue in different cluster slots: close it or drop it", k.prefix)
	}
	return nil
}

// keyNames are the names that one claim uses. They share one allocation.
type keyNames struct {
	lock, queue, owner string
	request            string // to acquire it, as locks.lua reads it
	slot               uint16
}

func (k keyspace) names(req *driver.Request, id string, serial uint64) keyNames {
	key := req.Key
	var stack [256]byte
	b := append(stack[:0], k.prefix...)
	if strings.HasPrefix(key, reservedMark) {
		b = append(b, escapeMark...)
	}
	b = append(b, key...)
	lockEnd, slot := len(b), slotOf(string(b))

	b = append(append(b, k.prefix...), helperMark...)
	b = append(appendTag(b, slot), "key:"...)
	b = append(append(b, key...), ":q"...)
	queueEnd := len(b)

	b = strconv.AppendUint(append(append(b, id...), ':'), serial, 10)
	ownerEnd := len(b)

	b = strconv.AppendInt(append(b, req.Mode.String()[0], ' '), milliseconds(req.Lease), 10)
	b = append(append(b, ' '), req.Name...)
	if req.Mode == driver.Permit {
		b = strconv.AppendInt(append(b, permitsMark...), int64(req.Permits), 10)
	}
	all := string(b)
	return keyNames{all[:lockEnd], all[lockEnd:queueEnd], all[queueEnd:ownerEnd], all[ownerEnd:], slot}
}

// namesOf is names for no claim in particular.
func (k keyspace) namesOf(key string) keyNames { return k.names(&driver.Request{Key: key}, "", 0) }

// userKey is the inverse of names for a lock. It reports false for a helper.
func (k keyspace) userKey(name string) (string, bool) {
	key := strings.TrimPrefix(name, k.prefix)
	if strings.HasPrefix(key, reservedMark) {
		return strings.CutPrefix(key, escapeMark)
	}
	return key, true
}

func (k keyspace) record(key string) string       { return k.prefix + helperMark + "record:" + key }
func (k keyspace) replicaState(tag string) string { return k.prefix + helperMark + tag + "primary" }

// A scope has the names that are shared by all keys that one script call can
// reach: those of a server, or on a cluster those of a slot.
type scope struct {
	fence, epoch            string
	unused                  string // a key that never exists
	ends, holders, expiries string // on a server that evicts; see backup.lua and records.lua
	quorum                  string // a channel that shows on which server this store listens to the sentinels
	wake                    string // the channel on which this store hears of its grants
}

func (k keyspace) scope(tag, id string) scope {
	base := k.prefix + helperMark + tag
	return scope{
		fence: base + "fence", epoch: base + "epoch:" + id, wake: base + "wake:" + id, quorum: base + "quorum:" + id,
		ends: base + "ends", holders: base + "holders", expiries: base + "expiries", unused: base + "unused",
	}
}

func (s *Store) scopeOf(slot uint16) *scope {
	if s.cluster == nil {
		return &s.scope
	}
	known := &s.cluster.scopes[slot]
	if known.Load() == nil {
		scope := s.keys.scope(string(appendTag(nil, slot)), s.id)
		known.Store(&scope)
	}
	return known.Load()
}

// redissonChannel is where Redisson announces that a lock is free.
func redissonChannel(lock string) string {
	if strings.Contains(lock, "{") {
		return "redisson_lock__channel:" + lock
	}
	return "redisson_lock__channel:{" + lock + "}"
}

const slots = 16384

// hashed is the part of a name that decides its cluster slot.
func hashed(name string) string {
	if _, rest, ok := strings.Cut(name, "{"); ok {
		if end := strings.IndexByte(rest, '}'); end > 0 {
			return rest[:end]
		}
	}
	return name
}

// slotOf is CRC-16/XMODEM modulo the number of slots, as in CLUSTER KEYSLOT.
func slotOf(name string) uint16 {
	var crc uint16
	for _, c := range []byte(hashed(name)) {
		x := crc>>8 ^ uint16(c)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc % slots
}

// appendTag appends the hash tag of slot: the smallest number that falls in it.
// Wrapping a key in braces would not do for a key that has braces of its own.
func appendTag(b []byte, slot uint16) []byte {
	return append(strconv.AppendUint(append(b, '{'), uint64(slotTags()[slot]), 10), '}')
}

var slotTags = sync.OnceValue(func() *[slots]uint32 {
	var tags [slots]uint32
	for n, missing := uint32(1), slots; missing > 0; n++ {
		var buf [10]byte
		if slot := slotOf(string(strconv.AppendUint(buf[:0], uint64(n), 10))); tags[slot] == 0 {
			tags[slot] = n
			missing--
		}
	}
	return &tags
})
