//go:build go1.26

package redisstore

import (
	"strconv"
	"testing"
)

func TestScanFindsRecentRepeatsInBoundedMemory(t *testing.T) {
	var seen recentNames
	for i := range 50_000 {
		if seen.add(strconv.Itoa(i)) {
			t.Fatalf("%d came once, and was taken for a repeat", i)
		}
		if i%7000 == 6999 && !seen.add(strconv.Itoa(i-5000)) {
			t.Errorf("the repeat of %d was let through", i-5000)
		}
	}
	if n := len(seen.newer) + len(seen.older); n > 20_000 {
		t.Errorf("%d names are kept", n)
	}
}
