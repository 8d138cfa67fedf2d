// Package model turns the directives of a type-checked package into the
// wrappers that it needs. Whatever it returns without a finding can be emitted.
package model

import (
	"go/ast"
	"go/token"
	"go/types"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
)

// Source is a type-checked package.
type Source struct {
	Fset  *token.FileSet
	Files []*ast.File // with or without lockgen's own output
	Types *types.Package
	Info  *types.Info

	// Imported returns the summary of a type or a function of another
	// package, or nil if it has no wrapper.
	Imported func(types.Object) *Summary
}

// NewInfo returns the tables that a Source needs filled.
func NewInfo() *types.Info {
	return &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Instances: map[*ast.Ident]types.Instance{},
		Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}, Implicits: map[ast.Node]types.Object{},
		Selections: map[*ast.SelectorExpr]*types.Selection{}, Scopes: map[ast.Node]*types.Scope{},
	}
}

// Package is what the directives of one package ask for.
type Package struct {
	Source
	Written  []*ast.File // the files that are neither tests nor lockgen's output
	Wrappers []*Wrapper  // by name
	Waivers  []directive.Waiver

	// Locks holds the lock of each function with a directive, or nil if the
	// directive has a fault.
	Locks map[*types.Func]*Lock

	wrappers map[types.Object]*Wrapper
}

// Wrapper is the wrapper of a type, or of a function.
type Wrapper struct {
	Object     types.Object // a *types.TypeName or a *types.Func
	Constraint string       // the build constraint of the object's file
	Pointer    bool         // it embeds *T and not T
	Methods    []*Method    // by name; a function is its own one method
	Unlocked   []*Method    // those that have no directive, but have handouts

	summary *Summary
}

// Method is one function that a wrapper guards.
type Method struct {
	Func       *types.Func
	Signature  *types.Signature // as a member of the wrapped type
	Constraint string
	Guard      Guard
	Handouts   []Handout

	// One of these is set, unless the method only has handouts.
	Lock     *Lock
	Promoted *Promotion
}

// Promotion says where a method comes from that has its directive elsewhere.
// The wrapper hands such a call on to the wrapper of the embedded type.
type Promotion struct {
	From    *types.Named
	Field   *types.Var // nil within an interface
	Pointer bool       // From's wrapper embeds a pointer
}

// Lock is a type-checked directive.
type Lock struct {
	*directive.Directive
	Label  string
	Values map[string]*exprkey.Expr // the options whose value is one expression

	// Context holds the caller's context, and Carrier is the parameter that
	// takes the hold's to the body. Either may be nil.
	Context  *exprkey.Expr
	Carrier  *types.Var
	Fallback *types.Func

	// For idempotent.
	Same      []*exprkey.Expr
	SameKeys  bool         // the keys may tell apart requests that Same does not
	Writable  []*types.Var // parameters through which the body may write
	Protobufs bool         // something stored or compared holds a message
}

// IsNamed reports whether t is the type of that name in that package.
func IsNamed(t types.Type, path, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && Is(named.Obj(), path, name)
}

// Is reports whether object has that name in that package.
func Is(object types.Object, path, name string) bool {
	return object != nil && object.Name() == name && object.Pkg() != nil && object.Pkg().Path() == path
}

// Named returns T if t is the named type T or *T, or else nil.
func Named(t types.Type) *types.Named {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	named, _ := types.Unalias(t).(*types.Named)
	return named
}

// Owner returns the type that declares a method, or a function itself.
// It returns nil for a method of a type that has no name.
func Owner(function *types.Func) types.Object {
	function = function.Origin()
	receiver := function.Signature().Recv()
	if receiver == nil {
		return function
	}
	if named := Named(receiver.Type()); named != nil {
		return named.Obj()
	}
	return nil
}

// Title returns Type.Method, or the name of a function.
func Title(function *types.Func) string {
	if owner, ok := Owner(function).(*types.TypeName); ok {
		return owner.Name() + "." + function.Name()
	}
	return function.Name()
}
