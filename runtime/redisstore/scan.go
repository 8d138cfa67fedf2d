package redisstore

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// scan yields what read makes of the hashes that start with prefix. It passes
// their names to read a page at a time.
func scan[T any](ctx context.Context, s *Store, prefix string, read func(names []string) ([]T, error)) iter.Seq2[T, error] {
	const pageSize = 500
	return func(yield func(T, error) bool) {
		nodes, err := call(ctx, s, func() ([]*node, error) { return s.primaries(ctx) })
		var seen recentNames
		for cursor := uint64(0); err == nil && len(nodes) > 0; {
			var page []T
			page, err = call(ctx, s, func() ([]T, error) {
				names, next, err := nodes[0].client.ScanType(ctx, cursor, globEscaper.Replace(prefix)+"*", pageSize, "hash").Result()
				if err != nil {
					return nil, err
				}
				cursor = next
				if cursor == 0 {
					nodes = nodes[1:]
				}
				return read(slices.DeleteFunc(names, seen.add))
			})
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(*new(T), err)
		}
	}
}

// recentNames finds the repeats of SCAN in bounded memory. When the server shrinks its
// table, the cursor falls back to the start of a merged bucket, so only names that
// came a moment ago come again.
type recentNames struct{ newer, older map[string]bool }

func (r *recentNames) add(name string) (repeated bool) {
	const remembered = 10_000
	if r.newer == nil || len(r.newer) == remembered {
		r.newer, r.older = map[string]bool{}, r.newer
	}
	repeated = r.newer[name] || r.older[name]
	r.newer[name] = true
	return repeated
}

// call runs commands of the client, but returns as soon as ctx ends.
func call[T any](ctx context.Context, s *Store, commands func() (T, error)) (none T, err error) {
	if s.refusal != nil {
		return none, s.refusal
	}
	return driver.Call(ctx, func() (T, error) {
		value, err := commands()
		return value, classify(err)
	})
}
