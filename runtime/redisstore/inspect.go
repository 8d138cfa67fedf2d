package redisstore

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Lock implements [driver.Inspector].
func (s *Store) Lock(ctx context.Context, key string) (driver.Lock, error) {
	locks, err := call(ctx, s, func() ([]driver.Lock, error) {
		locks, err := s.describe(ctx, []string{key})
		if err == nil && len(locks[0].Holders) == 0 {
			locks[0].Holders, err = s.evictedHolders(ctx, key)
		}
		return locks, err
	})
	if err != nil {
		return driver.Lock{}, err
	}
	return locks[0], nil
}

// AllLocks implements [driver.Inspector].
func (s *Store) AllLocks(ctx context.Context) iter.Seq2[driver.Lock, error] {
	return scan(ctx, s, s.keys.prefix, func(names []string) ([]driver.Lock, error) {
		var keys []string
		for _, name := range names {
			if key, ok := s.keys.userKey(name); ok {
				keys = append(keys, key)
			}
		}
		locks, err := s.describe(ctx, keys)
		return slices.DeleteFunc(locks, func(l driver.Lock) bool { return len(l.Holders) == 0 }), err
	})
}

// Evict implements [driver.Inspector].
func (s *Store) Evict(ctx context.Context, key, owner string) (bool, error) {
	if !isOwner(owner) {
		return false, nil
	}
	names := s.keys.namesOf(key)
	names.owner = owner
	r := s.runner()
	defer r.recycle()
	o := r.runOne(ctx, time.Time{}, request{verb: remove, names: &names})
	return o.failure == nil && o.reply[0] == replyOK, o.failure
}

// isOwner tells a holder's field, "uuid:number", from any other.
func isOwner(field string) bool {
	id, serial, _ := strings.Cut(field, ":")
	_, err := strconv.ParseUint(serial, 10, 64)
	return len(id) == 36 && err == nil
}

func (s *Store) describe(ctx context.Context, keys []string) ([]driver.Lock, error) {
	type answers struct {
		fields  *redis.MapStringStringCmd
		ttl     *redis.DurationCmd
		readers *redis.ZSliceCmd
		waiters *redis.IntCmd
	}
	now, err := s.client.Time(ctx).Result()
	if err != nil {
		return nil, err
	}
	pipe, all := s.client.Pipeline(), make([]answers, len(keys))
	for i, key := range keys {
		names := s.keys.namesOf(key)
		all[i] = answers{
			fields:  pipe.HGetAll(ctx, names.lock),
			ttl:     pipe.PTTL(ctx, names.lock),
			readers: pipe.ZRangeWithScores(ctx, names.queue+readersSuffix, 0, -1),
			waiters: pipe.ZCard(ctx, names.queue),
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}

	locks := make([]driver.Lock, len(keys))
	for i, a := range all {
		locks[i] = driver.Lock{Key: keys[i], Waiters: int(a.waiters.Val())}
		fields := a.fields.Val()
		add := func(owner string, mode driver.Mode, left time.Duration) {
			if value, ok := fields[owner]; ok && left > 0 && isOwner(owner) {
				holder := parseHolder(value, now)
				if at := strings.LastIndex(holder.Name, permitsMark); at >= 0 && mode == driver.Read {
					holder.Name, mode = holder.Name[:at], driver.Permit
				}
				holder.Owner, holder.Mode, holder.LeaseLeft = owner, mode, left
				locks[i].Holders = append(locks[i].Holders, holder)
			}
		}
		if fields[helperMark+"read"] != "" {
			for _, reader := range a.readers.Val() {
				add(reader.Member.(string), driver.Read, time.UnixMilli(int64(reader.Score)).Sub(now))
			}
			continue
		}
		for owner := range fields {
			add(owner, driver.Write, a.ttl.Val())
		}
	}
	return locks, nil
}

// evictedHolders reads the entries of backup.lua, which keep a key after the server has evicted it.
func (s *Store) evictedHolders(ctx context.Context, key string) (holders []driver.Holder, err error) {
	names := s.keys.namesOf(key)
	scope, start := s.scopeOf(names.slot), strconv.Itoa(len(names.lock))+":"+names.lock
	if exists, err := s.client.Exists(ctx, scope.holders).Result(); exists == 0 {
		return nil, err
	}
	now := s.client.Time(ctx)
	entries, err := s.client.ZRangeByLex(ctx, scope.holders, &redis.ZRangeBy{Min: "[" + start + "r", Max: "(" + start + "x"}).Result()
	for _, entry := range entries {
		end := time.UnixMilli(int64(s.client.ZScore(ctx, scope.ends, entry).Val())) // long past if it has just been released
		holder := driver.Holder{Owner: entry[len(start)+1:], LeaseLeft: end.Sub(now.Val())}
		if entry[len(start)] == 'r' {
			holder.Mode = driver.Read
		}
		if holder.LeaseLeft > 0 {
			holders = append(holders, holder)
		}
	}
	return holders, cmp.Or(now.Err(), err)
}

// parseHolder reads "v1 since pid host name". Redisson keeps a count there.
func parseHolder(value string, now time.Time) driver.Holder {
	parts := strings.SplitN(value, " ", 5)
	if len(parts) != 5 || parts[0] != "v1" {
		return driver.Holder{}
	}
	since, _ := strconv.ParseInt(parts[1], 10, 64)
	pid, _ := strconv.Atoi(parts[2])
	return driver.Holder{
		Process: driver.Process{Host: parts[3], PID: pid},
		Name:    parts[4],
		Age:     max(now.Sub(time.UnixMicro(since)), 0),
	}
}
