// Package model turns the directives of a type-checked package into the
// wrappers that it needs. If it reports no finding, package emit can write them.
package model

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"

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

// NewInfo returns an empty types.Info with every table that a [Source] needs.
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
	// directive is invalid.
	Locks map[*types.Func]*Lock

	wrappers map[types.Object]*Wrapper
}

// Wrapper is the wrapper of a type, or of a function.
type Wrapper struct {
	Object     types.Object // a *types.TypeName or a *types.Func
	Constraint string       // the build constraint of the object's file
	Pointer    bool         // it embeds *T and not T
	Methods    []*Method    // by name; a function is its own one method
	Unlocked   []*Method    // methods with no directive that hand out values to be wrapped

	summary *Summary
}

// Method is one method or function that a wrapper overrides.
type Method struct {
	Func       *types.Func
	Signature  *types.Signature // as a member of the wrapped type
	Constraint string
	Policy     Policy
	Handouts   []Handout

	// One of these is set, unless the method only has handouts.
	Lock     *Lock
	Promoted *Promotion
}

// Promotion describes a method that gets its directive from an embedded type. The wrapper
// passes a call of it to the wrapper of that type.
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

	// Context is the expression that contains the caller's context. Carrier is the
	// parameter through which the body gets the hold's context. Either may be nil.
	Context  *exprkey.Expr
	Carrier  *types.Var
	Fallback *types.Func

	// For idempotent.
	Same      []*exprkey.Expr // the values that identify a request
	SameKeys  bool            // the lock's keys must be compared too, since Same does not determine them
	Writable  []*types.Var    // parameters through which the body may write
	Protobufs bool            // a stored or compared value may contain a protobuf message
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

// Annotated returns the functions that have a valid directive, in source order.
func (p *Package) Annotated() []*types.Func {
	byPosition := func(a, b *types.Func) int { return cmp.Compare(a.Pos(), b.Pos()) }
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(p.Locks), byPosition), func(function *types.Func) bool { return p.Locks[function] == nil })
}

// Waived reports whether a //lock:direct comment covers the line of pos.
func (p *Package) Waived(pos token.Pos) bool {
	// The waivers are sorted by their ends.
	i, _ := slices.BinarySearchFunc(p.Waivers, pos, func(w directive.Waiver, pos token.Pos) int { return cmp.Compare(w.End, pos) })
	return i < len(p.Waivers) && p.Waivers[i].Start <= pos
}

// Line returns "file.go:12", for a message that refers to a second place.
func (p *Package) Line(pos token.Pos) string {
	at := p.Fset.Position(pos)
	return fmt.Sprintf("%s:%d", filepath.Base(at.Filename), at.Line)
}
