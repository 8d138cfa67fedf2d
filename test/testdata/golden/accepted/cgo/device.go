// Package cgo has a directive in a file that imports C.
package cgo

type Device struct{}
