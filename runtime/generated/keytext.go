package generated

import "strconv"

// Int returns n in decimal. Generated code uses it in place of
// [strconv.FormatInt] because it is inlined and its digits stay on the stack,
// so "order:" + Int(id) allocates once and not twice.
func Int[T ~int | ~int8 | ~int16 | ~int32 | ~int64](n T) string {
	return string(strconv.AppendInt(make([]byte, 0, 20), int64(n), 10))
}

// Uint is [Int] for unsigned integers.
func Uint[T ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr](n T) string {
	return string(strconv.AppendUint(make([]byte, 0, 20), uint64(n), 10))
}
