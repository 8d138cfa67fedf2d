//lock:defaults wait=1s
package refused

//lock:defaults key="all" mode=read onbusy=skip tx=true
type Promises struct{}

//lock:defaults fail="order "+id+" is busy" lease=5
type Parameter struct{}

//lock:key="order:"+id
func (Parameter) Cancel(id string) error { return nil }

//lock:defaults
type Empty struct{}

// lock:defaults wait=3s
type Spaced struct{}

//lock:default wait=3s
type Singular struct{}

//lock:defaults wait=3s
type Alias = Empty

//lock:defaults wait=3s

type Apart struct{}

//lock:defaults wait=3s
func Function() error { return nil }

//lock:key="flush"
func (Disk) Flush() error { return nil }
