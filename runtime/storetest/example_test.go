//go:build go1.26

package storetest_test

import (
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/storetest"
)

// The example has no output, because Run needs the *testing.T of a real test.
func ExampleRun() {
	testConformance := func(t *testing.T) {
		storetest.Run(t, storetest.Harness{
			InProcess: true,
			NewBackend: func(*testing.T) storetest.Backend {
				store := memstore.New()
				return storetest.Backend{
					Open: func(*testing.T, storetest.Client) driver.Store { return store },
				}
			},
		})
	}
	_ = testConformance
}
