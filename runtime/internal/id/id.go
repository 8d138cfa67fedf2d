// Package id makes identifiers that no other process will make.
package id

import (
	"crypto/rand"
	"encoding/base32"
)

// New returns 128 random bits as 26 capital letters and digits.
func New() string {
	var buffer [32]byte
	return string(Append(buffer[:0]))
}

// Append appends a new identifier to dst.
func Append(dst []byte) []byte {
	var b [16]byte
	if _, err := rand.Read(b[:]); err != nil {
		panic("lockgen: the system has no source of random numbers: " + err.Error())
	}
	return base32.StdEncoding.AppendEncode(dst, b[:])[:len(dst)+26]
}
