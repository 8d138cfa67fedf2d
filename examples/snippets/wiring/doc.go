// Package wiring holds the code of docs/wiring.md that needs no framework. The
// rest is in examples/frameworks.
package wiring

//go:generate lockgen
