//go:build go1.26

package redisstore

import (
	"errors"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
)

// The manager retries a renewal that fails with any other error.
func TestRevokedIncarnationReportsALoss(t *testing.T) {
	n, i := &node{store: new(Store)}, new(incarnation)
	n.revoke(i, "the first reason")
	n.revoke(i, "a later one")
	if err := i.err(); !errors.Is(err, driver.ErrLost) || !strings.HasSuffix(err.Error(), ": the first reason") {
		t.Errorf("got %v, want ErrLost with the first reason", err)
	}
}
