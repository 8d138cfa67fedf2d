package codec

import (
	"encoding/binary"
	"errors"
	"unsafe"
)

// A node is a value taken apart. Stored, it is its kind, then its name, data
// and kids, each led by its length as a uvarint.
type node struct {
	kind kind
	name string // a field's name, a map's stored key, or in a patch an index
	data string
	kids []node

	// at is where a pointer, slice or map pointed. It is not stored.
	at unsafe.Pointer
}

// A kind is stored as it stands here.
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
	kindPatch   kind = '~' // changes within a value that stays in place
	kindDeleted kind = '-' // in a patch of a map

	// kindOpaque can be compared but not restored; data names its type.
	kindOpaque kind = '?'
)

// maxDepth stops a map or slice that contains itself.
const maxDepth = 1000

// maxPointers stops values that point to one another. Each is copied once for
// every way that leads to it, and twenty can have more ways than memory has bytes.
const maxPointers = 1 << 20

var errDamaged = errors.New("the stored result is damaged")

func (n *node) appendTo(b []byte) []byte {
	b = append(b, byte(n.kind))
	b = append(binary.AppendUvarint(b, uint64(len(n.name))), n.name...)
	b = append(binary.AppendUvarint(b, uint64(len(n.data))), n.data...)
	b = binary.AppendUvarint(b, uint64(len(n.kids)))
	for i := range n.kids {
		b = n.kids[i].appendTo(b)
	}
	return b
}

func (n *node) firstOpaque() (typeName string, found bool) {
	if n.kind == kindOpaque {
		return n.data, true
	}
	for i := range n.kids {
		if typeName, found := n.kids[i].firstOpaque(); found {
			return typeName, true
		}
	}
	return "", false
}

func parse(stored string) (node, error) {
	p := parser{rest: stored}
	n := p.node(0)
	if p.damaged || p.rest != "" {
		return node{}, errDamaged
	}
	return n, nil
}

type parser struct {
	rest    string
	damaged bool
}

func (p *parser) node(depth int) node {
	const wrapping = 2 // the lists that Encode puts round the values
	if p.rest == "" || depth > maxDepth+wrapping {
		p.damaged = true
		return node{}
	}
	n := node{kind: kind(p.take(1)[0])}
	n.name = p.take(p.length())
	n.data = p.take(p.length())
	for left := p.length(); left > 0 && !p.damaged; left-- {
		n.kids = append(n.kids, p.node(depth+1))
	}
	return n
}

// length reads a count that cannot exceed the bytes that are left.
func (p *parser) length() int {
	n, size := binary.Uvarint([]byte(p.rest[:min(len(p.rest), binary.MaxVarintLen64)]))
	if size <= 0 || n > uint64(len(p.rest[size:])) {
		p.damaged = true
		return 0
	}
	p.take(size)
	return int(n)
}

func (p *parser) take(n int) string {
	taken := p.rest[:n]
	p.rest = p.rest[n:]
	return taken
}
