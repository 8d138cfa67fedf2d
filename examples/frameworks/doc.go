// Package frameworks has, in each folder, the code that docs/wiring.md shows for
// one framework. It is a module of its own, so that no other module depends on them.
package frameworks

//go:generate go tool lockgen ./...
