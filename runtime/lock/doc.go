// Package lock holds distributed locks during function calls.
//
// A [Manager] sits on a store, such as memstore or redisstore, and owns all
// that stores have in common: the queue inside the process, key lists,
// re-entry, renewal, loss, and every error. Generated wrappers call
// [Manager.Acquire]; [Manager.Do] is the same without the generator.
//
// The owner of a lock is the call, carried in the context that the body is
// given. A nested call that passes this context on re-enters. Any other call
// waits, whichever goroutine makes it.
//
// The body's context is cancelled with cause [ErrLost] before its lease can end
// in the store, and in any case when the call returns.
package lock
