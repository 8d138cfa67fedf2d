//go:build !plan9

package refused

type Disk struct{}
