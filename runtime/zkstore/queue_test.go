//go:build go1.26

package zkstore

import (
	"fmt"
	"slices"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestWhomTheLastClaimWaitsFor(t *testing.T) {
	const nobody = -1
	// W writes, R reads, and a digit asks for one of so many permits.
	for claims, want := range map[string]int{
		"W": nobody, "1": nobody, "RRR": nobody, "22": nobody, "223": nobody, "22R": nobody, "R2": nobody,
		"WW": 0, "W2": 0, "WRR": 0, "WR2": 0, "R1": 0, "22W": 1, "WRW": 1, "2W2": 1,
		"222": 1, "332": 1, "2R2": 1, "22R2": 2,
		"2222": 2, "2229": 2, "222R": 2, "222R2": 2, "W22": 1,
	} {
		var q queue
		var r driver.Request
		for i, letter := range claims {
			switch letter {
			case 'W':
				r = driver.Request{Mode: driver.Write}
			case 'R':
				r = driver.Request{Mode: driver.Read}
			default:
				r = driver.Request{Mode: driver.Permit, Permits: int(letter - '0')}
			}
			q = append(q, node(fmt.Sprintf("%s%010d", newNodePrefix(&r), i)))
		}
		if got := slices.Index(q, q[:len(q)-1].blocker(&r)); got != want {
			t.Errorf("the last of %s waits for position %d, want %d", claims, got, want)
		}
	}
}
