package refused

//lock:key="a"

func BlankLine() error { return nil }

func Trailing() error { //lock:key="a"
	//lock:key="a"
	return nil
}

//lock:key="a"
type Type struct {
	//lock:key="a"
	Field func() error
}

//lock:key="a"
var Variable = func() error { return nil }

type Interface interface {
	//lock:key="a"

	BlankLine() error
	Trailing() error //lock:key="a"
	//lock:key="a"
	error
}

type Constraint interface {
	~int
	//lock:key="a"
	Method() error
}

func Anonymous(interface {
	//lock:key="a"
	Method() error
}) {
}

//lock:key="a" onbusy=skip
func init() {}

//lock:key="a"
