package codec

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// A Snapshot is a copy of a call's arguments, from which the changes that the
// call made through them are found.
type Snapshot struct {
	arguments []any
	nodes     string
	places    []place // by offset
}

// A place is what a snapshot knows of a node beyond its bytes.
type place struct {
	offset      int
	at          unsafe.Pointer // where a pointer, slice or map pointed
	indivisible bool           // a number such as a big.Int, of which no part is restored alone
}

// Snapshot copies what a call could change through its arguments. It leaves out
// every struct that has a mutex, since other goroutines may be writing to it.
func (c Codec) Snapshot(arguments []any) (_ Snapshot, err error) {
	if len(arguments) == 0 {
		return Snapshot{}, nil
	}
	defer recoverAs(&err)
	e := c.newEncoder(store, maxArgumentsLen)
	defer e.recycle()
	e.isSnapshot = true
	e.list(arguments)
	nodes, err := e.result()
	return Snapshot{arguments, unsafe.String(unsafe.SliceData(nodes), len(nodes)), slices.Clone(e.places)}, err
}

// changes returns a patch of the list of arguments, or nil if they are as they were.
func (s Snapshot) changes(c Codec) ([]byte, error) {
	now, err := c.Snapshot(s.arguments)
	if err != nil || now.nodes == s.nodes {
		return nil, err
	}
	return diff(s, now)
}

func diff(before, after Snapshot) ([]byte, error) {
	patch := appendDiff(nil, "", before.treeAt(0, before.nodes), after.treeAt(0, after.nodes))
	for r := (reader{rest: string(patch)}); r.rest != ""; {
		n := r.next()
		if n.kind == kindOpaque {
			return nil, unstorable(n.data)
		}
	}
	return patch, nil
}

// A tree is a node of a snapshot, with its children.
type tree struct {
	node
	place
	bytes string
	in    *Snapshot
}

func (s *Snapshot) treeAt(offset int, bytes string) tree {
	r := reader{rest: bytes}
	t := tree{node: r.next(), place: place{offset: offset}, bytes: bytes, in: s}
	if i, found := slices.BinarySearchFunc(s.places, offset, func(p place, offset int) int { return cmp.Compare(p.offset, offset) }); found {
		t.place = s.places[i]
	}
	return t
}

// eachChild returns a function that gives the next of t's children, and after the last
// a tree without bytes.
func (t tree) eachChild() func() tree {
	r := reader{rest: t.bytes}
	r.next()
	return func() tree {
		if r.rest == "" {
			return tree{}
		}
		offset := t.offset + len(t.bytes) - len(r.rest)
		return t.in.treeAt(offset, r.tree())
	}
}

// appendDiff appends what turns before into after, which differ: a patch if the
// value was changed in place, and otherwise all of after. A pointer that now points
// elsewhere is never patched, since others may share what it pointed to.
func appendDiff(b []byte, name string, before, after tree) []byte {
	inPlace := before.kind == after.kind && before.at == after.at && !after.indivisible
	switch {
	case inPlace && (after.kind == kindMap || after.kind == kindStruct || after.kind == kindPointer),
		inPlace && after.kind == kindList && before.children == after.children:
		children, count := diffChildren(before, after)
		return append(appendNode(b, kindPatch, name, "", count), children...)
	}
	b = appendNode(b, kindChange, name, digest(before.bytes), 1)
	switch {
	case after.bytes == "":
		return appendNode(b, kindDeleted, "", "", 0)
	case inPlace && after.kind == kindText && after.at != nil && len(before.data) == len(after.data):
		return appendNode(b, kindPatch, "", after.data, 0)
	}
	return append(b, after.bytes...)
}

// diffChildren pairs the entries of a map by name, and other children by position.
func diffChildren(before, after tree) (patches []byte, count int) {
	nextOld, nextNew := before.eachChild(), after.eachChild()
	oldChild, newChild := nextOld(), nextNew()
	for i := 0; oldChild.bytes != "" || newChild.bytes != ""; i++ {
		from, to := oldChild, newChild
		switch {
		case after.kind != kindMap || from.name == to.name:
			oldChild, newChild = nextOld(), nextNew()
		case to.bytes == "" || from.bytes != "" && from.name < to.name:
			to, oldChild = tree{}, nextOld()
		default:
			from, newChild = tree{}, nextNew()
		}
		if from.bytes == to.bytes {
			continue
		}
		name := cmp.Or(from.name, to.name)
		if after.kind == kindList {
			name = strconv.Itoa(i)
		}
		patches, count = appendDiff(patches, name, from, to), count+1
	}
	return patches, count
}

// The digests that are not hashes.
const (
	digestZero   = ""
	digestAbsent = "-" // of an entry that a map does not have
)

// digest is stored in place of a value that a call overwrote, which may be a secret. Like a
// fingerprint, it ignores zero fields, time zones, and whether a list is nil or empty.
func digest(nodes string) string {
	if nodes == "" {
		return digestAbsent
	}
	r := reader{rest: nodes}
	return r.digest(r.next())
}

func (r *reader) digest(n node) string {
	var parts []string
	for range n.children {
		child := r.next()
		sum := r.digest(child)
		if sum != digestZero || n.kind != kindStruct {
			parts = append(parts, string(appendNode(nil, kindZero, child.name, sum, 0)))
		}
	}
	switch n.kind {
	case kindTime:
		n.data = instantOf(n.data)
	case kindStruct:
		slices.Sort(parts)
		fallthrough
	case kindZero, kindText, kindList, kindMap:
		if n.data == "" && parts == nil {
			return digestZero
		}
	}
	sum := sha256.Sum256(append(appendNode(nil, n.kind, "", n.data, 0), strings.Join(parts, "")...))
	return string(sum[:16])
}
