package platforms

import (
	"context"
	"syscall"
)

//lock:key="handle:"+handle
func (d *Disk) Mount(ctx context.Context, handle syscall.Handle) error { return nil }

type Registry struct{}

//lock:key="registry"
func (r *Registry) Save() error { return nil }
