package cgo

// static int twice(int n) { return 2 * n; }
import "C"

import "context"

//lock:key="device:"+n
func (d *Device) Twice(ctx context.Context, n int) (int, error) { return int(C.twice(C.int(n))), nil }
