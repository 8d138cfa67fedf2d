package emit

import (
	"fmt"
	"go/types"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/lockgen/lockgen/exprkey"
)

// names allocates the names within one generated function. It implements
// exprkey.Names.
type names struct {
	pkg            *types.Package
	imports        *imports
	typeParameters []*types.TypeParam

	used        map[string]bool // names from outside that the function's body uses
	usedAtStart int             // len(used) before this attempt to write the function
	locals      map[string]bool
	variables   map[*types.Var]string
	problem     string // the first thing that could not be written
}

var _ exprkey.Names = (*names)(nil)

func newNames(part Part, imports *imports, used map[string]bool) *names {
	n := &names{
		pkg: part.Wrapper.Object.Pkg(), imports: imports, typeParameters: typeParameters(part),
		used: used, usedAtStart: len(used), locals: map[string]bool{}, variables: map[*types.Var]string{},
	}
	for _, parameter := range n.typeParameters {
		n.locals[parameter.Obj().Name()] = true
	}
	return n
}

// typeParameters returns the type parameters that are in scope in a part. A method may
// have its own names for those of its receiver.
func typeParameters(part Part) []*types.TypeParam {
	if part.Method != nil && part.Method.Lock != nil {
		signature := part.Method.Signature
		if list := signature.RecvTypeParams(); list.Len() > 0 {
			return slices.Collect(list.TypeParams())
		}
	}
	generic := part.Wrapper.Object.Type().(interface{ TypeParams() *types.TypeParamList })
	return slices.Collect(generic.TypeParams().TypeParams())
}

func (n *names) refuse(format string, args ...any) {
	if n.problem == "" {
		n.problem = fmt.Sprintf(format, args...)
	}
}

func (n *names) Variable(v *types.Var) string { return n.variables[v] }

func (n *names) Local(hint string) string { return n.local(hint, hint+"Value") }

func (n *names) local(candidates ...string) string {
	name := firstFree(func(name string) bool { return n.locals[name] || n.used[name] }, candidates...)
	n.locals[name] = true
	return name
}

func (n *names) Import(importPath string) string {
	return n.use(n.imports.name(importPath, path.Base(importPath)))
}

func (n *names) use(name string) string {
	n.used[name] = true
	return name
}

func (n *names) Object(object types.Object) string {
	return n.member(object.Pkg(), object.Name())
}

// member returns the Go text for a package-level name of pkg, or for a predeclared name if
// pkg is nil.
func (n *names) member(pkg *types.Package, name string) string {
	if pkg != nil && pkg != n.pkg {
		n.checkAccess(pkg, name)
		return n.use(n.qualifier(pkg)) + "." + name
	}
	hiddenByType := slices.ContainsFunc(n.typeParameters, func(p *types.TypeParam) bool { return p.Obj().Name() == name })
	if hiddenByType || pkg == nil && n.pkg.Scope().Lookup(name) != nil {
		n.refuse("it needs %s, which another declaration hides: rename that declaration", name)
	}
	return n.use(name)
}

func (n *names) builtin(name string) string { return n.member(nil, name) }

func (n *names) qualifier(pkg *types.Package) string {
	if pkg == n.pkg {
		return ""
	}
	return n.imports.name(pkg.Path(), pkg.Name())
}

// Type returns the text of a type for use in the body.
func (n *names) Type(t types.Type) string {
	text := n.signatureType(t)
	for _, name := range identifiers(text) {
		n.use(name)
	}
	return text
}

// identifiers returns the identifiers in Go text. Of pkg.Name it returns only pkg.
func identifiers(text string) []string {
	names := strings.FieldsFunc(text, func(r rune) bool { return r != '.' && isNotInName(r) })
	for i, name := range names {
		names[i], _, _ = strings.Cut(strings.TrimLeft(name, "."), ".")
	}
	return names
}

func isNotInName(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// signatureType returns the text of a type for use in a signature. Parameters are not in
// scope there, so the names in the text need not be reserved.
func (n *names) signatureType(t types.Type) string {
	n.checkType(t)
	return types.TypeString(t, n.qualifier)
}

// zero returns the zero value of t, or "" if there is no literal for it.
func (n *names) zero(t types.Type) string {
	if _, ok := types.Unalias(t).(*types.TypeParam); ok {
		return ""
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct, *types.Array:
		return n.Type(t) + "{}"
	case *types.Basic:
		switch {
		case underlying.Kind() == types.Invalid:
			return ""
		case underlying.Info()&types.IsString != 0:
			return `""`
		case underlying.Info()&types.IsNumeric != 0:
			return "0"
		case underlying.Info()&types.IsBoolean != 0:
			return n.builtin("false")
		}
	}
	return n.builtin("nil")
}
