// Package id makes identifiers that no other process will make.
package id

import (
	"crypto/rand"
	"encoding/base32"
)

// New returns 128 random bits as 26 capital letters and digits.
func New() string {
	var b [16]byte
	if _, err := rand.Read(b[:]); err != nil {
		panic("lockgen: the system has no source of random numbers: " + err.Error())
	}
	return base32.StdEncoding.EncodeToString(b[:])[:26]
}
