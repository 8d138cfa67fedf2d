// Demo races buyers for limited stock, first without the generated wrapper and
// then with it. With -redis the buyers are spread over several processes.
package main

//go:generate go tool lockgen

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/redisstore"
)

const (
	stock     = 20
	buyers    = 100
	processes = 4
)

var (
	redisAddr = flag.String("redis", "", "the `host:port` of a Redis to share between processes")
	childSKU  = flag.String("child", "", "internal: be one of the processes that buy this `product`")
	childLock = flag.Bool("child-locks", false, "internal: and use the wrapper")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var store driver.Store = memstore.New()
	shop, where := &Shop{shelf: &memoryShelf{}}, "in one process"
	if *redisAddr != "" {
		client := redis.NewClient(&redis.Options{Addr: *redisAddr})
		defer client.Close()
		if err := client.Ping(ctx).Err(); err != nil {
			return fmt.Errorf("no Redis at %s: %w", *redisAddr, err)
		}
		store, shop.shelf = redisstore.New(client), redisShelf{client}
		where = fmt.Sprintf("in %d processes", processes)
	}
	locks := lock.NewManager(store)
	defer locks.Close()
	buy := map[bool]func(context.Context, string) error{
		false: shop.Buy, //lock:direct to show what goes wrong
		true:  NewLockedShop(shop, locks).Buy,
	}
	if *childSKU != "" {
		return raceAsChild(ctx, buy[*childLock], *childSKU)
	}

	fmt.Printf("%d buyers %s race for %d items.\n", buyers, where, stock)
	for _, locked := range []bool{false, true} {
		sku := "demo-" + rand.Text()
		if err := shop.shelf.set(ctx, sku, stock); err != nil {
			return err
		}
		var sold int64
		var raceErr error
		if *redisAddr == "" {
			sold, raceErr = race(ctx, buy[locked], sku, buyers)
		} else {
			sold, raceErr = raceChildren(ctx, sku, locked)
		}
		left, err := shop.shelf.count(ctx, sku)
		if err := errors.Join(raceErr, err); err != nil {
			return err
		}
		label := map[bool]string{false: "without the lock:", true: "with the lock:"}[locked]
		fmt.Printf("%-17s %3d sold, %2d left, %2d oversold\n", label, sold, left, max(sold-stock, 0))
		if locked && (sold != stock || left != 0) {
			return errors.New("the count is wrong despite the lock")
		}
	}
	return nil
}

// race starts n buyers at once, and counts those that got an item.
func race(ctx context.Context, buy func(context.Context, string) error, sku string, n int) (int64, error) {
	var sold atomic.Int64
	var all sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		all.Go(func() {
			err := buy(ctx, sku)
			if err == nil {
				sold.Add(1)
			} else if !errors.Is(err, errSoldOut) {
				errs[i] = err
			}
		})
	}
	all.Wait()
	return sold.Load(), cmp.Or(errs...)
}
