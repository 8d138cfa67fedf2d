package refused

//lock:key="a"
func Do() error { return nil }
