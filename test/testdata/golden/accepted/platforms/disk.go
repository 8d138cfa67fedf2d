// Package platforms has directives that only some platforms compile. The output
// is the same whichever of them it is generated on.
package platforms

import "context"

type Disk struct{}

//lock:key="disk"
func (d *Disk) Format(ctx context.Context) error { return nil }
