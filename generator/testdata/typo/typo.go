package typo

// lock:key="order:"+id
func Cancel(id string) error { return nil }
