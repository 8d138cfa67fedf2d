// Hello compiles only against the release: lock.Int has since moved.
package main

import (
	"fmt"

	"github.com/lockgen/lockgen/runtime/lock"
)

func main() { fmt.Print(lock.Int(7)) }
