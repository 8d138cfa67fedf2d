//go:build enterprise && !js

package constrained

//lock:key="licence"
func Renew() error { return nil }
