// Package parallel runs requests side by side, so that they share their round trips.
package parallel

import "sync"

// For calls do for 0 to n-1, each on a goroutine of its own, and waits for all of them.
func For(n int, do func(i int)) {
	var all sync.WaitGroup
	all.Add(n)
	for i := range n {
		go func() {
			defer all.Done()
			do(i)
		}()
	}
	all.Wait()
}

// Map is [For] over items. It returns the results in the order of the items.
func Map[T, R any](items []T, do func(T) R) []R {
	results := make([]R, len(items))
	For(len(items), func(i int) { results[i] = do(items[i]) })
	return results
}
