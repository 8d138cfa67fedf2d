package refused

//lock:key="a"
func Broken( error { return nil }
