//go:build !unix

package history

import "time"

// Now reads the wall clock. Campaigns need signals, and do not run here.
func Now() Instant { return Instant(time.Now().UnixNano()) }
