package emit

import (
	"go/token"
	"go/types"
	"strings"
)

// checkType refuses a type that the package cannot name, because it is unexported or
// internal to another. Such a type can come from a promoted method, or from a call in a
// directive.
func (n *names) checkType(t types.Type) {
	switch t := t.(type) {
	case interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		n.checkObject(t.Obj())
		for argument := range t.TypeArgs().Types() {
			n.checkType(argument)
		}
	case *types.Basic:
		if t.Kind() == types.Invalid {
			n.refuse("one of its types is undefined: fix the compile error first")
		} else if t.Kind() != types.UnsafePointer {
			n.checkObject(types.Universe.Lookup(t.Name()))
		}
	case *types.Map:
		n.checkType(t.Key())
		n.checkType(t.Elem())
	case interface{ Elem() types.Type }:
		n.checkType(t.Elem())
	case *types.Signature:
		n.checkType(t.Params())
		n.checkType(t.Results())
	case *types.Tuple:
		for v := range t.Variables() {
			n.checkType(v.Type())
		}
	case *types.Struct:
		for field := range t.Fields() {
			n.checkObject(field)
			n.checkType(field.Type())
		}
	case *types.Interface:
		for method := range t.ExplicitMethods() {
			n.checkObject(method)
			n.checkType(method.Type())
		}
	}
}

func (n *names) checkObject(object types.Object) {
	switch pkg := object.Pkg(); {
	case pkg == nil && n.pkg.Scope().Lookup(object.Name()) != nil:
		n.builtin(object.Name())
	case pkg != nil && pkg != n.pkg:
		n.checkAccess(pkg, object.Name())
	}
}

func (n *names) checkAccess(pkg *types.Package, name string) {
	if !token.IsExported(name) || !mayImport(n.pkg.Path(), pkg.Path()) {
		n.refuse("it needs %s.%s, which this package cannot name: export it or an alias of it, or keep the type in a named field", pkg.Path(), name)
	}
}

// mayImport applies the go command's rule for internal packages.
func mayImport(from, imported string) bool {
	i := strings.LastIndex("/"+imported+"/", "/internal/")
	return i < 0 || i > 0 && strings.HasPrefix(from+"/", imported[:i])
}
