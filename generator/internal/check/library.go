package check

import (
	"go/ast"
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/exprkey"
)

// A library is any package whose function bodies are not seen. What it does
// with a value is judged by its declarations.

func (p *program) sees(pkg *types.Package) bool {
	return slices.ContainsFunc(p.checkers, func(c *checker) bool { return c.Types == pkg })
}

// escape follows an argument of a library's function, whose parameter has the declared type.
func (w *walk) escape(v value, callee *types.Func, declared types.Type, p path) {
	call, results := v.parent(), callee.Signature().Results()
	generic := holds(declared, isTypeParameter) && !w.canCall(declared)
	switch {
	case generic && registers.MatchString(callee.Name()) && w.canCall(v.destination()) && types.IsInterface(v.destination()):
		w.escapeTo(callee, v.site, p)
	case generic:
		// It cannot call the method, but may return the value, keep it, or pass it to a callback.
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
			w.fill(call, fun.child(edge.SelectorExpr_X).expr(), p)
		}
	case w.canCall(declared) && results.Len() > 0 && has(results.At(0).Type(), w.method) && !w.mayWrap(callee, declared):
		w.hold(results.At(0).Type()) // a decorator
		w.reach(call.value(), p)
	default:
		w.escapeInto(callee, declared, v.site, p)
	}
}

func (w *walk) canCall(t types.Type) bool {
	return holds(t, func(t types.Type) bool { return has(t, w.method) })
}

// mayWrap reports whether a library takes the annotated interface and uses locks.
func (w *walk) mayWrap(object types.Object, declared types.Type) bool {
	isAnnotated := func(t types.Type) bool {
		return typeName(t) != nil && w.origin.Summary(typeName(t)).Guard(w.method.Name()) != nil
	}
	return holds(declared, isAnnotated) && (w.origin.Summary(object) != nil || slices.ContainsFunc(object.Pkg().Imports(), func(imported *types.Package) bool {
		return imported.Path() == exprkey.LockPackage
	}) || slices.ContainsFunc(w.usableAs, func(i types.Object) bool { return i.Pkg() == object.Pkg() }))
}

// What a library does with an "any" shows only in its names.
var (
	// These print, encode or hand the value on under its own type. wire does nothing at run time.
	harmlessPackage = regexp.MustCompile(`^(?:fmt|errors|runtime|testing|json|xml|gob|spew|zap|wire|fx|dig|\w*log(?:rus|r|ger|ging|x)?)$`)
	inspects        = regexp.MustCompile(`(?i)print|log|debug|info|warn|error|fatal|panic|trace|dump|marshal|encode|decode|valid|equal|type|model`)
	registers       = regexp.MustCompile(`Register|Provide|Schema$|^(?:Must)?(?:Handle|Serve|Mount|Subscribe|Export)|^(?:Add|New)\w*(?:Service|Server|Handler|Controller)`)
	keeps           = regexp.MustCompile(`^(?:Must)?(?:Set|Store|Put|Add|Push|Swap|CompareAndSwap|LoadOrStore|WithValue|Locals)`)
)

// escapeInto judges a library's parameter, field or variable of the declared type.
func (w *walk) escapeInto(object types.Object, declared types.Type, at site, p path) {
	switch name := object.Name(); {
	case object.Pkg() == nil:
	case w.canCall(declared):
		if !w.mayWrap(object, declared) {
			w.escapeTo(object, at, p)
		}
	case !holds(declared, isAny), harmlessPackage.MatchString(object.Pkg().Name()), inspects.MatchString(name):
	case registers.MatchString(name):
		w.escapeTo(object, at, p)
	case keeps.MatchString(name):
		w.reachAssertions()
	case !isData(w.origin.from):
		w.escapeTo(object, at, p) // all that it can use is the methods
	}
}

// reachAssertions follows a value that a library keeps as an "any", and may give back anywhere.
func (w *walk) reachAssertions() {
	type assertions struct{ holders int }
	if !w.firstVisit(assertions{len(w.holders)}) {
		return
	}
	for _, operand := range w.assertions {
		if isAny(operand.value().typ()) {
			w.reach(operand.value(), path{via: operand.pos()})
		}
	}
}

func isData(t types.Type) bool {
	_, isStruct := pointee(t).Underlying().(*types.Struct)
	return !isStruct && !types.IsInterface(t) || slices.ContainsFunc(fieldsOf(t), (*types.Var).Exported)
}

func (w *walk) escapeTo(object types.Object, at site, p path) {
	w.leaks = append(w.leaks, leak{at: at, to: object.Pkg().Name() + "." + object.Name(), via: p.via})
}

// provide follows a result of f, if f is handed to a library.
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
				if !callee.seen() && callee.object != nil && !w.mayWrap(callee.object, t) && callee.object.Pkg().Name() != "wire" {
					w.escapeTo(callee.object, s, p)
				}
			}
		}
	}
}

// isProvider reports whether a function is used as an "any", which is how a
// container such as fx or dig takes those that it calls.
func (s site) isProvider() bool {
	if s.ParentEdgeKind() == edge.CallExpr_Args {
		if callee := s.Info.Uses[nameOf(s.parent().call().Fun)]; callee != nil && callee.Pkg() != nil && callee.Pkg().Name() == "wire" {
			return false // the wiring is in the code that it generates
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

// supply follows the value through the container of each binary that runs at.
// One package alone does not show whether its binary adds a decorator.
func (w *walk) supply(t types.Type, at site, p path) {
	w.meet(t)
	switch binaries := w.binaries[at.Types]; {
	case !w.fits(t):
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

// supplyIn follows the value to whatever asks for type t in a binary, or in any package if that is nil.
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
	// A function that takes t and gives t stands between the value and the rest.
	decorators := slices.DeleteFunc(slices.Clone(providers), func(s site) bool {
		signature, ok := s.value().typ().(*types.Signature)
		isSupplied := func(given types.Type) bool { return given != nil && types.Identical(given, t) }
		return !ok || !slices.ContainsFunc(append(s.value().providedAs(), typeAt(signature.Results(), 0)), isSupplied) || len(asksFor(signature, t)) == 0
	})
	if len(decorators) > 0 && w.endsAt(func(w *walk) { w.inject(decorators, t, p) }) {
		return
	}
	w.inject(providers, t, p)
	for _, target := range w.populated {
		if v := target.variable(target.expr()); v != nil && isLinked(target) && types.Identical(v.Type(), t) {
			w.store(v, target, p)
		}
	}
}

func (w *walk) inject(providers []site, t types.Type, p path) {
	for _, s := range providers {
		for _, f := range s.functions() {
			for _, v := range asksFor(f.signature(), t) {
				if v.IsField() {
					w.store(v.Origin(), s, p)
				} else {
					w.receive(f, slices.Index(slices.Collect(f.signature().Params().Variables()), v), s, p)
				}
			}
		}
	}
}

// asksFor returns the parameters that a container fills with a t or a group of
// them, and the fields of those that embed fx.In or dig.In.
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
