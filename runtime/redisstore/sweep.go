package redisstore

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// sweepPause is the least time between two sweeps of a node.
const sweepPause = 100 * time.Millisecond

// sweep deletes the expired records of a slot in the background, where the server
// evicts and so they have no TTL. A script of its own does that, because scripts
// must name their keys, and because a full server refuses the one that adds records.
func (n *node) sweep(slot uint16) {
	running := n.sweeping.Swap(true)
	if running {
		return
	}
	go func() {
		defer time.AfterFunc(sweepPause, func() { n.sweeping.Store(false) })
		ctx, client, index := context.Background(), n.client.WithTimeout(driver.MaxReplyTimeout), n.store.scopeOf(slot).expiries
		now, err := client.Time(ctx).Result()
		expired := &redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(now.UnixMilli(), 10), Count: maxBatch}
		for more := true; more && err == nil; { // after an error the next sweep goes on
			var names []string
			names, err = client.ZRangeByScore(ctx, index, expired).Result()
			if len(names) > 0 {
				err = client.Eval(ctx, sweepSource, append(names, index), expired.Max).Err()
			}
			more = len(names) == maxBatch
		}
	}()
}
