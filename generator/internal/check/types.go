package check

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/generator/internal/model"
)

func underlying(t types.Type) types.Type {
	if t == nil {
		return nil
	}
	return t.Underlying()
}

func pointee(t types.Type) types.Type {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		return types.Unalias(pointer.Elem())
	}
	return types.Unalias(t)
}

// element returns the element type of a pointer, slice, array, map or channel, or nil.
func element(t types.Type) types.Type {
	if container, ok := t.Underlying().(interface{ Elem() types.Type }); ok {
		return container.Elem()
	}
	return nil
}

// containsType reports whether match accepts t, or an element, key or type argument within
// t.
func containsType(t types.Type, match func(types.Type) bool) bool {
	const maxDepth = 4 // a type may be its own element
	var search func(types.Type, int) bool
	search = func(t types.Type, depth int) bool {
		if t == nil || depth == maxDepth {
			return false
		}
		if keyed, ok := t.Underlying().(*types.Map); ok && search(keyed.Key(), depth+1) {
			return true
		}
		if named, ok := types.Unalias(t).(*types.Named); ok && !types.IsInterface(t) {
			for argument := range named.TypeArgs().Types() {
				if search(argument, depth+1) {
					return true
				}
			}
		}
		return match(t) || search(element(t), depth+1)
	}
	return search(t, 0)
}

func typeAt(list *types.Tuple, i int) types.Type {
	if i >= list.Len() {
		return nil
	}
	return list.At(i).Type()
}

// parameter returns the parameter that takes an argument, and the type that the argument must have.
func parameter(signature *types.Signature, call *ast.CallExpr, position int) (*types.Var, types.Type) {
	last := signature.Params().Len() - 1
	switch {
	case signature.Variadic() && position >= last && !call.Ellipsis.IsValid():
		return signature.Params().At(last), element(signature.Params().At(last).Type())
	case position < 0 || position > last:
		return nil, nil
	}
	return signature.Params().At(position), signature.Params().At(position).Type()
}

// typeName returns the name of the type T or *T, or nil.
func typeName(t types.Type) types.Object {
	if named := model.Named(t); named != nil {
		return named.Obj()
	}
	return nil
}

func isTypeParameter(t types.Type) bool {
	_, ok := types.Unalias(t).(*types.TypeParam)
	return ok
}

func isAny(t types.Type) bool {
	methods, ok := underlying(t).(*types.Interface)
	return ok && methods.Empty() && !isTypeParameter(t)
}

func isBasic(t types.Type) bool {
	_, ok := underlying(t).(*types.Basic)
	return ok
}

// methodOf returns the declaration of a method of t or *t, or nil.
func methodOf(t types.Type, pkg *types.Package, name string) *types.Func {
	if t == nil {
		return nil
	}
	object, _, _ := types.LookupFieldOrMethod(pointee(t), true, pkg, name)
	if method, ok := object.(*types.Func); ok {
		return method.Origin()
	}
	return nil
}

// hasMethod reports whether t or *t has a method with the name and signature of wanted.
func hasMethod(t types.Type, wanted *types.Func) bool {
	found := methodOf(t, wanted.Pkg(), wanted.Name())
	return found != nil && sameShape(found.Signature(), wanted.Origin().Signature())
}

// implements reports whether t or *t implements an interface, for some type arguments.
func (x *index) implements(t, abstract types.Type) bool {
	pair := [2]types.Type{pointee(t), abstract}
	result, known := x.implemented[pair]
	if !known {
		wanted := slices.Collect(abstract.Underlying().(*types.Interface).Methods())
		result = !slices.ContainsFunc(wanted, func(method *types.Func) bool { return !hasMethod(t, method) })
		x.implemented[pair] = result
	}
	return result
}

// sameShape reports whether two signatures are identical, where a type parameter matches
// any type.
func sameShape(a, b *types.Signature) bool {
	same := func(a, b *types.Tuple) bool {
		for i := range min(a.Len(), b.Len()) {
			if x, y := a.At(i).Type(), b.At(i).Type(); !types.Identical(x, y) && !isGeneric(x) && !isGeneric(y) {
				return false
			}
		}
		return a.Len() == b.Len()
	}
	return same(a.Params(), b.Params()) && same(a.Results(), b.Results())
}

// isGeneric reports whether t has a type parameter in it.
func isGeneric(t types.Type) bool {
	return containsType(t, func(t types.Type) bool {
		switch t := types.Unalias(t).(type) {
		case *types.Signature:
			variables := slices.AppendSeq(slices.Collect(t.Params().Variables()), t.Results().Variables())
			return slices.ContainsFunc(variables, func(v *types.Var) bool { return isGeneric(v.Type()) })
		case *types.Named:
			return slices.ContainsFunc(slices.Collect(t.TypeArgs().Types()), isGeneric)
		}
		return isTypeParameter(t)
	})
}

// isAbstract reports whether method is declared by an interface.
func isAbstract(method *types.Func) bool {
	receiver := method.Signature().Recv()
	return receiver != nil && types.IsInterface(receiver.Type())
}

func fieldsOf(t types.Type) []*types.Var {
	if structure, ok := pointee(t).Underlying().(*types.Struct); ok {
		return slices.Collect(structure.Fields())
	}
	return nil
}

func isStruct(t types.Type) bool {
	_, ok := t.Underlying().(*types.Struct)
	return ok
}

// hasField reports whether a copy of a value of type t has a copy of field in it.
func hasField(t types.Type, field *types.Var) bool {
	return isStruct(t) && slices.ContainsFunc(fieldsOf(t), func(own *types.Var) bool { return own.Origin() == field || hasField(own.Type(), field) })
}
