//go:build go1.26

package lock_test

import (
	"context"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
)

type tenantKey struct{}

func tenantOf(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	return tenant
}

func TestNamespace(t *testing.T) {
	withRig(t, func(r *rig) {
		acme := context.WithValue(r.Context(), tenantKey{}, "acme")
		r.want(r.Do(acme, "a", func(ctx context.Context) error {
			r.wantTaken("acme/a", true)
			r.wantTaken("acme/b", true)
			r.want(r.Do(ctx, "a", nothing, lock.Wait(0)), nil)
			if _, ok := lock.FencingTokenFor(ctx, "b"); !ok {
				r.Error("no token for a key of the list")
			}

			// A body that turns to another tenant does not hold that tenant's key.
			other := context.WithValue(ctx, tenantKey{}, "other")
			if _, ok := lock.FencingTokenFor(other, "b"); ok {
				r.Error("a token for another tenant's key")
			}
			return r.Do(other, "a", func(context.Context) error { r.wantTaken("other/a", true); return nil })
		}, lock.AlsoKeys("b")), nil)

		r.want(r.Do(r.Context(), "a", r.mustNotRun), lock.ErrBadKey)
		r.want(r.Do(acme, "", r.mustNotRun), lock.ErrBadKey)
		r.want(r.Do(acme, strings.Repeat("k", 1020), r.mustNotRun), lock.ErrBadKey)
	}, lock.WithNamespace(tenantOf))
}
