package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// This file follows a value through a dependency injection container, such as fx or dig.

// provide follows a result of f, where f itself is passed to a container or a library.
// isCalled says whether the program also calls f.
func (w *walk) provide(f function, position int, isCalled bool, p path) {
	t := typeAt(f.signature().Results(), position)
	for _, s := range w.valuesOf(f) {
		switch v := s.value(); {
		case t == nil || s.waived():
		case s.isProvider():
			p.via = s.pos()
			as := v.providedAs()
			if len(as) == 0 || slices.ContainsFunc(as, isAny) { // fx.Self() is an any
				as = append(slices.DeleteFunc(as, isAny), t)
			}
			for _, t := range as {
				w.supply(t, s, p)
			}
		case !isCalled && isAny(t):
			w.reachAssertions()
		case !isCalled && s.ParentEdgeKind() == edge.CallExpr_Args && w.canCall(t):
			for _, callee := range s.parent().callees() {
				if !callee.hasBody() && callee.object != nil && !w.mayWrap(callee.object, t) && callee.object.Pkg().Name() != "wire" {
					w.leakTo(callee.object, s, p)
				}
			}
		}
	}
}

// isProvider reports whether the function s is converted to "any". That is how fx and dig
// take the functions that they call.
func (s site) isProvider() bool {
	if s.ParentEdgeKind() == edge.CallExpr_Args {
		if callee := s.Info.Uses[nameOf(s.parent().call().Fun)]; callee != nil && callee.Pkg() != nil && callee.Pkg().Name() == "wire" {
			return false // wire generates ordinary calls, and the walk follows those
		}
	}
	return isAny(s.value().destination())
}

// providedAs returns each I of a call like Provide(v, As(new(I))).
func (v value) providedAs() (found []types.Type) {
	if v.ParentEdgeKind() != edge.CallExpr_Args || v.position() != 0 {
		return nil
	}
	for _, argument := range v.parent().call().Args[1:] {
		if option, ok := argument.(*ast.CallExpr); ok && nameOf(option.Fun) != nil && nameOf(option.Fun).Name == "As" {
			for _, pointer := range option.Args {
				if t := v.Info.TypeOf(pointer); t != nil && types.IsInterface(pointee(t)) {
					found = append(found, pointee(t))
				}
			}
		}
	}
	return found
}

// supply follows the value into the container, as type t, in each binary that runs at. If
// no main package is being checked and the program is not whole, the walk stops: an unseen
// package may add the decorator that wraps the value.
func (w *walk) supply(t types.Type, at site, p path) {
	w.noteUse(t)
	switch binaries := w.binaries[at.Types]; {
	case !w.canBeIn(t):
	case len(binaries) > 0:
		for _, binary := range binaries {
			if anyRunsIn(binary, at) {
				w.supplyIn(binary, t, p)
			}
		}
	case w.whole:
		w.supplyIn(nil, t, p)
	}
}

// supplyIn follows the value to everything that asks a binary's container for type t. A
// nil binary means all packages.
func (w *walk) supplyIn(binary *types.Package, t types.Type, p path) {
	type slot struct {
		binary *types.Package
		name   string
	}
	if !w.firstVisit(slot{binary, t.String()}) {
		return
	}
	isLinked := func(s site) bool { return binary == nil || anyRunsIn(binary, s) }
	providers := slices.DeleteFunc(slices.Clone(w.functionValues), func(s site) bool { return !s.isProvider() || !isLinked(s) })
	// A provider that takes t and returns t gets the value first. If it wraps the value,
	// the others get the wrapper: all of them, or those in its fx.Module if it has one.
	decorating := slices.DeleteFunc(slices.Clone(providers), func(s site) bool {
		signature, ok := s.value().typ().(*types.Signature)
		isSupplied := func(given types.Type) bool { return given != nil && types.Identical(given, t) }
		return !ok || !slices.ContainsFunc(append(s.value().providedAs(), typeAt(signature.Results(), 0)), isSupplied) || len(asksFor(signature, t)) == 0
	})
	var modules []site
	everywhere := false
	for _, s := range decorating {
		wraps := w.followToConstructor(func(w *walk) { w.inject([]site{s}, t, p) })
		if limits := s.decoratedModules(); wraps && len(limits) > 0 && w.reportsUncertain() {
			modules, w.inModule = append(modules, limits...), s.pos()
		} else if wraps {
			everywhere = true
		}
	}
	if everywhere {
		return
	}
	getsWrapper := func(s site) bool {
		return len(modules) > 0 && slices.ContainsFunc(s.modules(true), func(module site) bool { return slices.Contains(modules, module) })
	}
	w.inject(slices.DeleteFunc(providers, getsWrapper), t, p)
	for _, target := range w.populated {
		if v := target.variable(target.expr()); v != nil && isLinked(target) && !getsWrapper(target) && types.Identical(v.Type(), t) {
			w.store(v, target, p)
		}
	}
}

// inject follows the value into the parameters of the providers that ask for type t.
func (w *walk) inject(providers []site, t types.Type, p path) {
	for _, s := range providers {
		for _, f := range s.functions() {
			for _, v := range asksFor(f.signature(), t) {
				if v.IsField() {
					w.store(v.Origin(), s, p)
				} else {
					w.receive(f, model.Position(f.signature(), v), s, p)
				}
			}
		}
	}
}

// asksFor returns the parameters that a container fills with a t or a []t. For a parameter
// that embeds fx.In or dig.In, it returns the matching fields.
func asksFor(signature *types.Signature, t types.Type) (found []*types.Var) {
	for v := range signature.Params().Variables() {
		wanted := []*types.Var{v}
		if embeds(v.Type(), "In") {
			wanted = fieldsOf(v.Type())
		}
		for _, v := range wanted {
			if types.Identical(v.Type(), t) || types.Identical(v.Type(), types.NewSlice(t)) {
				found = append(found, v)
			}
		}
	}
	return found
}

func embeds(t types.Type, name string) bool {
	return slices.ContainsFunc(fieldsOf(t), func(field *types.Var) bool { return field.Embedded() && field.Name() == name })
}
