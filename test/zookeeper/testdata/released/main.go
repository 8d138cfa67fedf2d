// This program runs the last release's ZooKeeper store on the key "k". Its arguments
// are the server and the root. It answers each line of its input with one line.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore"
)

func main() {
	ctx := context.Background()
	store, err := zkstore.Connect(os.Args[1:2], zkstore.WithRoot(os.Args[2]))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	var claim driver.Claim
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		req := driver.Request{Key: "k", Lease: time.Minute, Deadline: time.Now().Add(time.Minute)}
		if lines.Text() == "read" {
			req.Mode = driver.Read
		}
		if lines.Text() == "release" {
			err = claim.Release(ctx)
		} else {
			claim = store.Claim(req)
			_, err = claim.Acquire(ctx)
		}
		fmt.Println(err)
	}
}
