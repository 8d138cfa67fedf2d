// Main calls wrappers, so it does not compile until they are generated.
package main

import (
	"context"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

//lock:key="migrate"
func migrate(ctx context.Context) error { return nil }

func main() {
	if err := lockedMigrate(lock.NewManager(memstore.New()))(context.Background()); err != nil {
		panic(err)
	}
}
