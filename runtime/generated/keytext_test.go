//go:build go1.26

package generated_test

import (
	"fmt"
	"math"

	"github.com/lockgen/lockgen/runtime/generated"
)

func ExampleInt() {
	fmt.Println("order:" + generated.Int(int64(math.MinInt64)) + ":" + generated.Uint(uint64(math.MaxUint64)))
	// Output: order:-9223372036854775808:18446744073709551615
}
