package codec

import (
	"slices"
	"strconv"
)

// diff returns what turns before into after: a patch if the value was changed
// in place, and otherwise all of after. A pointer that now points elsewhere is
// never patched, since others may share what it pointed to.
func diff(before, after node) (change node, changed bool) {
	if equal(before, after) {
		return node{}, false
	}
	if before.kind != after.kind || before.at != after.at {
		return after, true
	}
	patch := node{kind: kindPatch, name: after.name}
	switch {
	case after.kind == kindMap:
		patch.kids = diffEntries(before.kids, after.kids)
	case after.kind == kindText && after.at != nil && len(before.data) == len(after.data):
		patch.data = after.data
	case after.kind == kindStruct, after.kind == kindPointer, after.kind == kindList && len(before.kids) == len(after.kids):
		for i := range after.kids {
			if kid, changed := diff(before.kids[i], after.kids[i]); changed {
				if after.kind == kindList {
					kid.name = strconv.Itoa(i)
				}
				patch.kids = append(patch.kids, kid)
			}
		}
	default:
		return after, true
	}
	return patch, true
}

// diffEntries compares the entries of one map, which are sorted by name.
func diffEntries(before, after []node) []node {
	var changes []node
	for _, entry := range after {
		if i, found := slices.BinarySearchFunc(before, entry, byName); !found {
			changes = append(changes, entry)
		} else if change, changed := diff(before[i], entry); changed {
			changes = append(changes, change)
		}
	}
	for _, entry := range before {
		if _, found := slices.BinarySearchFunc(after, entry, byName); !found {
			changes = append(changes, node{kind: kindDeleted, name: entry.name})
		}
	}
	return changes
}

func equal(a, b node) bool {
	return a.kind == b.kind && a.name == b.name && a.data == b.data && slices.EqualFunc(a.kids, b.kids, equal)
}
