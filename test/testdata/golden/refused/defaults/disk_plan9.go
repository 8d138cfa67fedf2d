package refused

//lock:defaults lease=1m
type Disk struct{}
