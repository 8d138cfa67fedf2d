package refused

// lock:key="a"
func SpaceAfterSlashes() error { return nil }

//lock: key="a"
func SpaceAfterColon() error { return nil }

//Lock:key="a"
func Capital() error { return nil }

//lock key="a"
func NoColon() error { return nil }

/*lock:key="a"*/
func Block() error { return nil }

/*
lock:key="a"
*/
func BlockAsGofmtLeavesIt() error { return nil }

// lock key="a"
func NoColonAsGofmtLeavesIt() error { return nil }

//lock：key="a"
func FullWidthColon() error { return nil }

//lockgen:key="a"
func ToolName() error { return nil }

//go:lock key="a"
func GoPrefix() error { return nil }

// @Lock(key="a")
func Annotation() error { return nil }

// wait=3s
//
//lock:key="a"
func ContinuedWithoutPrefix() error { return nil }

func Waiver() {
	// lock:direct it is meant
}

// Prose may say lock: the key is the order's.
// Lock key = the order's id.
// lock: held by the caller
// lock:
//
//	//lock:key="an example in a comment"
//
// //lock:key="commented out"
// wait=3s is the default.
func Prose() {}
