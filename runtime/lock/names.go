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

func (t *nameTable) intern(name string) string {
	if known, ok := t.copies.Load(name); ok {
		return known.(string)
	}
	name = strings.Clone(name)
	count := t.count.Add(1)
	if count <= maxNames {
		t.copies.Store(name, name)
	}
	return name
}
