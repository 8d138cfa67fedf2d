package codec

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"
)

const (
	// maxArgumentsLen limits the copy of a call's arguments, which is not stored.
	maxArgumentsLen = 1 << 30

	// A value is written once for each path that leads to it, and twenty values that
	// point to one another can have more paths than memory has bytes. So the output may
	// be at most maxGrowth times what it would be without repeats. Repeats are
	// looked for after the first uncheckedLen bytes, which spares small values the cost.
	maxGrowth    = 64
	uncheckedLen = 32 << 10
)

var errTooManyRepeats = fmt.Errorf("a value shares its parts so often that a copy would be over %d times its size", maxGrowth)

// An output collects nodes, and keeps their size within limits. After the first
// error it takes no more.
type output struct {
	out []byte
	err error

	limit     int
	written   int // including what has been taken back since
	distinct  int // the size without repeats
	repeating bool
	visited   map[region]bool
}

// A region is the memory that a pointer, slice, map or string refers to.
type region struct {
	at     unsafe.Pointer
	length int
	shape  *shape
}

func (o *output) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// count adds n bytes to the size, and fails if that passes a limit.
func (o *output) count(n int) {
	o.written += n
	if !o.repeating {
		o.distinct += n
	}
	switch {
	case o.err != nil:
	case o.written > o.limit:
		o.err = fmt.Errorf("it takes more than the limit of %d bytes", o.limit)
	case o.written/maxGrowth > o.distinct:
		o.err = errTooManyRepeats
	}
}

// reserve makes room for n more bytes, or sets o.err if they pass a limit.
func (o *output) reserve(n int) {
	o.count(n)
	n += 3 * binary.MaxVarintLen64 // a node's lengths may take more than the byte each that is counted
	if o.err == nil && cap(o.out)-len(o.out) < n {
		// Doubling keeps the sum of all copies at twice the last one.
		o.out = slices.Grow(o.out, max(n, len(o.out), 256))
	}
}

// splice adds nodes that have been encoded separately.
func (o *output) splice(nodes []byte) {
	o.reserve(len(nodes))
	if o.err == nil {
		o.out = append(o.out, nodes...)
	}
}

// visit notes that what is written next stands for r. The caller then sets
// o.repeating back to the result.
func (o *output) visit(r region) (wasRepeating bool) {
	if o.repeating || o.written < uncheckedLen {
		return o.repeating
	}
	const referenceLen = 16 // the reference itself is not a repeat
	o.distinct += referenceLen
	if o.visited == nil {
		o.visited = map[region]bool{}
	}
	o.repeating, o.visited[r] = o.visited[r], true
	return false
}
