package session

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

var (
	// ErrInDoubt marks a request that the server may have carried out, or may yet.
	ErrInDoubt = errors.New("the request may take effect")

	// ErrClosed is the error of every request after Close.
	ErrClosed = driver.Refuse("the store is closed")
)

// classify is the table of the library's errors. It leaves answers about a node's
// state as they are, and turns faults of the set-up into refusals.
func classify(err error) error {
	switch {
	case Ignore(err, zk.ErrNoNode, zk.ErrNodeExists, zk.ErrNotEmpty, zk.ErrBadVersion) == nil:
		return err
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrInvalidACL):
		return driver.Refuse("an ACL denies access: log in with WithDigest, or choose another path with WithRoot: %w", err)
	case err.Error() == "unknown error: -124", errors.Is(err, zk.ErrAuthFailed): // the library has no name for -124
		return driver.Refuse("the server requires another login: use WithDigest, and let the server accept the digest scheme: %w", err)
	case errors.Is(err, zk.ErrNoChildrenForEphemerals):
		return driver.Refuse("somebody else's ephemeral node is in the way: choose another key, or another path with WithRoot")
	case errors.Is(err, zk.ErrBadArguments):
		return driver.Refuse("the server rejects the path: %w", err)
	}
	return fmt.Errorf("%w (%w)", err, ErrInDoubt)
}

// Ignore returns nil if err is one of the harmless errors, and otherwise err.
func Ignore(err error, harmless ...error) error {
	if slices.ContainsFunc(harmless, func(target error) bool { return errors.Is(err, target) }) {
		return nil
	}
	return err
}
