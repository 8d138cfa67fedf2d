// Package wiring holds the code of docs/wiring.md.
package wiring

//go:generate lockgen
