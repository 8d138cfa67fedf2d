package emit

import (
	"go/token"
	"go/types"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dave/jennifer/jen"
)

// imports chooses the names of one file's imports. jennifer's own table is not used,
// because it ignores scopes and guesses a package's name from its path.
type imports struct {
	byPath   map[string]string
	taken    map[string]bool
	declared map[string]bool
}

func newImports(declared map[string]bool, parts []Part) *imports {
	i := &imports{byPath: map[string]string{}, taken: map[string]bool{}, declared: declared}
	for _, part := range parts {
		for _, parameter := range typeParameters(part) {
			i.taken[parameter.Obj().Name()] = true
		}
	}
	return i
}

func (i *imports) name(importPath, packageName string) string {
	if i.byPath[importPath] == "" {
		above, _, _ := strings.Cut("/"+importPath, "/"+packageName)
		parent := path.Base(above)
		if parent == "." {
			parent = "std"
		}
		name := firstFree(func(name string) bool {
			return i.taken[name] || i.declared[name] || types.Universe.Lookup(name) != nil || name == "init"
		}, packageName, parent+packageName)
		i.byPath[importPath], i.taken[name] = name, true
	}
	return i.byPath[importPath]
}

// firstFree returns the first candidate that is a name and is not taken, or
// else the first candidate with a number.
func firstFree(taken func(string) bool, candidates ...string) string {
	for _, name := range candidates {
		if token.IsIdentifier(name) && name != "_" && !taken(name) {
			return name
		}
	}
	for n := 2; ; n++ {
		if name := candidates[0] + strconv.Itoa(n); !taken(name) {
			return name
		}
	}
}

// declaration puts the standard library in a group of its own, as goimports does.
func (i *imports) declaration() jen.Code {
	var standard, others []jen.Code
	for _, importPath := range slices.Sorted(maps.Keys(i.byPath)) {
		spec := jen.Lit(importPath)
		if name := i.byPath[importPath]; name != path.Base(importPath) {
			spec = jen.Id(name).Lit(importPath)
		}
		if first, _, _ := strings.Cut(importPath, "/"); strings.Contains(first, ".") {
			others = append(others, spec)
		} else {
			standard = append(standard, spec)
		}
	}
	if len(standard) > 0 && len(others) > 0 {
		standard = append(standard, jen.Empty())
	}
	return jen.Id("import").Defs(append(standard, others...)...)
}
