package check

import (
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/exprkey"
)

// This file guesses what a library does with a value. Only the library's
// declarations are available, so the guess goes by types and names.

// hasSource reports whether pkg is being checked, and so is not a library.
func (p *program) hasSource(pkg *types.Package) bool {
	return slices.ContainsFunc(p.checkers, func(c *checker) bool { return c.Types == pkg })
}

// passToLibrary follows the argument v of a library's function. declared is the type of
// the parameter, with its type parameters.
func (w *walk) passToLibrary(v value, callee *types.Func, declared types.Type, p path) {
	call, results := v.parent(), callee.Signature().Results()
	generic := containsType(declared, isTypeParameter) && !w.canCall(declared)
	switch {
	case generic && registers.MatchString(callee.Name()) && w.canCall(v.destination()) && types.IsInterface(v.destination()):
		w.leakTo(callee, v.site, p)
	case generic:
		// A generic function cannot call the method. But it may return the value, pass it
		// to a callback, or keep it in its receiver.
		w.reachResults(call, p)
		for i, argument := range call.call().Args {
			if callback, ok := underlying(call.Info.TypeOf(argument)).(*types.Signature); ok {
				for _, f := range call.nth(edge.CallExpr_Args, i).functions() {
					for position := range callback.Params().Len() {
						w.receive(f, position, call, p)
					}
				}
			}
		}
		if fun := call.child(edge.CallExpr_Fun); fun.selection() != nil {
			w.storeInside(call, fun.child(edge.SelectorExpr_X).expr(), p)
		}
	case w.canCall(declared) && results.Len() > 0 && hasMethod(results.At(0).Type(), w.method) && !w.mayWrap(callee, declared):
		w.addDecorator(results.At(0).Type()) // it takes and returns the interface, so it is a decorator
		w.reach(call.value(), p)
	default:
		w.giveToLibrary(callee, declared, v.site, p)
	}
}

// canCall reports whether code that has a value of type t can call the method on it, or on
// one of its elements.
func (w *walk) canCall(t types.Type) bool {
	return containsType(t, func(t types.Type) bool { return hasMethod(t, w.method) })
}

// mayWrap reports whether the library may wrap the value itself. It may if it takes the
// annotated interface, and either uses locks or declares that interface.
func (w *walk) mayWrap(object types.Object, declared types.Type) bool {
	isAnnotated := func(t types.Type) bool {
		return typeName(t) != nil && w.origin.Summary(typeName(t)).Policy(w.method.Name()) != nil
	}
	return containsType(declared, isAnnotated) && (w.origin.Summary(object) != nil || slices.ContainsFunc(object.Pkg().Imports(), func(imported *types.Package) bool {
		return imported.Path() == exprkey.LockPackage
	}) || slices.ContainsFunc(w.usableAs, func(i types.Object) bool { return i.Pkg() == object.Pkg() }))
}

// When a library takes an "any", only the names of the package and the function
// suggest what it does with the value.
var (
	// These packages print the value, encode it, or pass it on under its own type.
	// wire does nothing at run time.
	harmlessPackage = regexp.MustCompile(`^(?:fmt|errors|runtime|testing|json|xml|gob|spew|zap|wire|fx|dig|\w*log(?:rus|r|ger|ging|x)?)$`)
	inspects        = regexp.MustCompile(`(?i)print|log|debug|info|warn|error|fatal|panic|trace|dump|marshal|encode|decode|valid|equal|type|model`)
	registers       = regexp.MustCompile(`Register|Provide|Schema$|^(?:Must)?(?:Handle|Serve|Mount|Subscribe|Export)|^(?:Add|New)\w*(?:Service|Server|Handler|Controller)`)
	keeps           = regexp.MustCompile(`^(?:Must)?(?:Set|Store|Put|Add|Push|Swap|CompareAndSwap|LoadOrStore|WithValue|Locals)`)
)

// giveToLibrary decides whether the value leaks when a library gets it. object is the
// library's function, field or variable, and declared is the type that it takes.
func (w *walk) giveToLibrary(object types.Object, declared types.Type, at site, p path) {
	switch name := object.Name(); {
	case object.Pkg() == nil:
	case w.canCall(declared):
		if !w.mayWrap(object, declared) {
			w.leakTo(object, at, p)
		}
	case !containsType(declared, isAny), harmlessPackage.MatchString(object.Pkg().Name()), inspects.MatchString(name):
	case registers.MatchString(name):
		w.leakTo(object, at, p)
	case keeps.MatchString(name):
		w.reachAssertions()
	case !isData(w.origin.from):
		w.leakTo(object, at, p) // it has no exported fields, so the library must want its methods
	}
}

// reachAssertions follows a value that a library keeps as an "any". The library may return
// it anywhere, so the walk goes on from every type assertion on an "any".
func (w *walk) reachAssertions() {
	type assertions struct{ decorators int } // each new decorator may match more assertions
	if !w.firstVisit(assertions{len(w.decorators)}) {
		return
	}
	for _, operand := range w.assertions {
		if isAny(operand.value().typ()) {
			w.reach(operand.value(), path{via: operand.pos()})
		}
	}
}

// isData reports whether a library could use a value of type t without calling its
// methods.
func isData(t types.Type) bool {
	return !isStruct(pointee(t)) && !types.IsInterface(t) || slices.ContainsFunc(fieldsOf(t), (*types.Var).Exported)
}

// leakTo records that the library's object gets the value and can call the method.
func (w *walk) leakTo(object types.Object, at site, p path) {
	w.leaks = append(w.leaks, leak{at: at, to: object.Pkg().Name() + "." + object.Name(), via: p.via})
}
