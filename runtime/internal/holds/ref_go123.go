//go:build !go1.24

package holds

import "github.com/lockgen/lockgen/runtime/lock"

// A managerRef keeps its manager alive, since Go 1.23 has no weak pointers.
type managerRef struct{ m *lock.Manager }

func refTo(m *lock.Manager) managerRef { return managerRef{m} }

func (r managerRef) Value() *lock.Manager { return r.m }
