package generated

import "reflect"

// EmbedsNil reports whether a nil lies on a path of field indices within
// value. It is for embedded fields that the wrapper's package cannot name.
func EmbedsNil(value any, path ...int) bool {
	v := reflect.ValueOf(value)
	for _, i := range path {
		v = reflect.Indirect(v).Field(i)
		if kind := v.Kind(); (kind == reflect.Pointer || kind == reflect.Interface) && v.IsNil() {
			return true
		}
	}
	return false
}
