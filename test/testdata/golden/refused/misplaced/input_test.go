package refused

//lock:key="a"
func inTestFile() error { return nil }
