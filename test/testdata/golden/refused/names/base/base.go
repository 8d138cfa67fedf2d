package base

type hidden struct{}

type Inner struct{}

//lock:key="a"
func (i *Inner) Do(hidden) error { return nil }
