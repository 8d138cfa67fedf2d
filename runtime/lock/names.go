package lock

import (
	"strings"
	"sync"
	"sync/atomic"
)

// maxNames bounds the memory for names that are built from data.
const maxNames = 1000

// A nameTable copies the names of calls, which outlive them in metrics and in the
// store. A name is nearly always a constant, so it is copied only once.
type nameTable struct {
	copies sync.Map
	count  atomic.Int64
}

func (t *nameTable) own(name string) string {
	if known, ok := t.copies.Load(name); ok {
		return known.(string)
	}
	name = strings.Clone(name)
	if t.count.Add(1) <= maxNames {
		t.copies.Store(name, name)
	}
	return name
}
