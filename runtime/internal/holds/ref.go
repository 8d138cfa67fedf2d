//go:build go1.24

package holds

import (
	"weak"

	"github.com/lockgen/lockgen/runtime/lock"
)

// A managerRef does not keep its manager from being collected.
type managerRef struct{ weak.Pointer[lock.Manager] }

func refTo(m *lock.Manager) managerRef { return managerRef{weak.Make(m)} }
