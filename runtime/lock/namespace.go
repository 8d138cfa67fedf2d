package lock

import (
	"context"
	"errors"
	"strings"
)

// WithNamespace puts every lock, record and ticket under the namespace that of
// returns for a call's context, such as the caller's tenant. An empty namespace
// is [ErrBadKey].
//
// Stores, errors, logs and lockctl show the key as the namespace, a slash and the
// key. A slash or a percent sign in the namespace is written %2F or %25, so no two
// pairs give one key.
func WithNamespace(of func(context.Context) string) Option {
	if of == nil {
		panic("lock: WithNamespace needs a function")
	}
	return func(m *Manager) { m.namespace = of }
}

var (
	errNoNamespace   = errors.New("the context gives an empty namespace")
	namespaceEscaper = strings.NewReplacer("%", "%25", "/", "%2F")
)

// keyPrefix returns what goes before the keys of a call with ctx.
func (m *Manager) keyPrefix(ctx context.Context) (string, error) {
	if m.namespace == nil {
		return "", nil
	}
	namespace := m.namespace(ctx)
	if namespace == "" {
		return "", errNoNamespace
	}
	return namespaceEscaper.Replace(namespace) + "/", nil
}
