package codec

import (
	"encoding/binary"
	"errors"
)

// A node is the head of a stored value: its kind, then its name and data, each preceded
// by its length as a uvarint, and then the number of its children. The children follow.
type node struct {
	kind     kind
	name     string // a field's name, a map's stored key, or in a patch an index
	data     string
	children int
}

// minNodeLen is the size of a node without a name or data.
const minNodeLen = 4

// A kind is stored as this byte, so the values must not change.
type kind byte

const (
	kindZero    kind = '0' // the zero value of any type
	kindBool    kind = 't' // true
	kindInteger kind = 'i' // data in decimal
	kindFloat   kind = 'f' // data in the shortest decimal that is exact
	kindComplex kind = 'c'
	kindText    kind = 's' // a string or a byte slice
	kindList    kind = 'l' // a slice or an array
	kindMap     kind = 'm'
	kindStruct  kind = 'r'
	kindPointer kind = '*'
	kindCycle   kind = '^' // a pointer to an enclosing value; data is that pointer's depth
	kindTime    kind = 'd'
	kindBinary  kind = 'b' // from MarshalBinary
	kindMessage kind = 'p' // a protobuf message
	kindJSON    kind = 'j'

	kindPatch   kind = '~' // changes within a value that stays in place; data for a byte slice
	kindChange  kind = '!' // data is the digest of what was there, and the child replaces it
	kindDeleted kind = '-' // replaces an entry of a map

	kindError kind = 'e' // see storedError
	kindInner kind = '#' // a field of an error that holds another; data is that one's index

	kindEqual  kind = '=' // stands for a value that is compared by its own method
	kindOpaque kind = '?' // can be compared but not restored; data names its type
)

// maxDepth stops a map or slice that contains itself.
const maxDepth = 1000

var errDamaged = errors.New("the stored result is damaged")

func appendNode[T string | []byte](b []byte, k kind, name string, data T, children int) []byte {
	b = append(b, byte(k))
	b = append(binary.AppendUvarint(b, uint64(len(name))), name...)
	b = append(binary.AppendUvarint(b, uint64(len(data))), data...)
	return binary.AppendUvarint(b, uint64(children))
}

// A reader goes through stored nodes. Once it has found damaged data, it gives nodes of
// no kind and without children.
type reader struct {
	rest    string
	damaged bool
}

func (r *reader) next() (n node) {
	if r.rest == "" {
		r.damaged = true
		return n
	}
	n.kind, r.rest = kind(r.rest[0]), r.rest[1:]
	n.name = r.text()
	n.data = r.text()
	n.children = r.length()
	if r.damaged || n.children > len(r.rest)/minNodeLen {
		r.rest, r.damaged = "", true
		return node{}
	}
	return n
}

// skip passes over the children of n, the node that was read last.
func (r *reader) skip(n node) {
	for left := n.children; left > 0 && !r.damaged; left-- {
		left += r.next().children
	}
}

// tree returns the next node with all its children, as they are stored.
func (r *reader) tree() string {
	start := r.rest
	r.skip(r.next())
	return start[:len(start)-len(r.rest)]
}

func (r *reader) text() string {
	n := r.length()
	text := r.rest[:n]
	r.rest = r.rest[n:]
	return text
}

// length reads a count that cannot exceed the bytes that are left.
func (r *reader) length() int {
	var n uint64
	var size int
	if r.rest != "" && r.rest[0] < 0x80 {
		n, size = uint64(r.rest[0]), 1
	} else {
		n, size = binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	}
	if size <= 0 || n > uint64(len(r.rest)-size) {
		r.rest, r.damaged = "", true
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}
