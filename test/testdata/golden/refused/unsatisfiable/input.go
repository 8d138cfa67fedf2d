//go:build linux && windows

package refused

//lock:key="a"
func Nowhere() error { return nil }
