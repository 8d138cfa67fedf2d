//go:build go1.26

package codec

import "reflect"

// ForgetType makes this process one that has never met err's type.
func ForgetType(err error) {
	registry.Lock()
	defer registry.Unlock()
	delete(registry.types, typeName(reflect.TypeOf(err)))
	delete(registry.samples, typeName(reflect.TypeOf(err)))
}
