// Package defaults shares options within a type and within the package.
//
//lock:defaults wait=2*time.Second fail=ErrBusy keep=1h
package defaults

import (
	"errors"
	"time"
)

var (
	ErrBusy = errors.New("the shop is busy")
	term    = time.Minute
)
