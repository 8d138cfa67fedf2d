//go:build !windows

package platforms

import "context"

//lock:key="fd:"+fd
func (d *Disk) Mount(ctx context.Context, fd int) error { return nil }
