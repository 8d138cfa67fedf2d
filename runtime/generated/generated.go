// Package generated holds what only generated wrappers call. Do not use it in
// code that you write: it changes whenever the generator does.
package generated

import (
	"context"
	"errors"

	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

// Version is unsigned, so that a negative difference of versions does not compile.
type Version uint

// This runtime supports generated code from the first of these versions to the
// second. Each generated file subtracts one from its own version, or its version
// from the other, and does not compile if the result is negative. The compiler's
// message quotes the constant, which is why its name says what to do.
const (
	MinVersionElseUpgradeLockgenAndRunGoGenerate = 2
	MaxVersionElseUpgradeTheLockgenRuntime       = 2
)

// BadKey fails a call whose key cannot be built.
func BadKey(ctx context.Context, m *lock.Manager, name, why string) error {
	return core.Lock.Fail(ctx, m, lock.ErrBadKey, name, "", errors.New(why))
}
