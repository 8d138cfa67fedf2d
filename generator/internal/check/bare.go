package check

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// origin is a place where a value that may be bare goes into an interface. From there on,
// its static type no longer shows that it is bare.
type origin struct {
	value
	from, to types.Type  // the value's own type, and the type that it is converted to
	start    func(*walk) // takes the first step of a walk

	// uncertain is set for a value that a library returns in an interface. That may be
	// a wrapper already, so it counts as bare only if the program wraps it somewhere.
	uncertain bool
}

// checkBareValues follows each origin, once for each annotated method, and reports the
// leaks. The walks also record which types are implementations, so no finding is decided
// until all of them have ended.
func (p *program) checkBareValues() {
	var walks []*walk
	for _, c := range p.checkers {
		for cursor := range c.root.Preorder() {
			for _, o := range c.at(cursor).origins() {
				walks = append(walks, o.follow()...)
			}
		}
	}
	for _, c := range p.checkers {
		c.noteSoleImplementations()
	}
	// One argument can be an origin twice: as a value, and through a type argument.
	reported := map[string]bool{}
	for _, w := range walks {
		if d, found := w.finding(); found {
			at := w.origin.Fset.Position(d.Pos)
			if line := fmt.Sprint(at.Filename, at.Line, w.origin.from); !reported[line] {
				reported[line] = true
				w.origin.reportUnlessWaived(w.origin.Cursor, d)
			}
		}
	}
}

// origins returns the origins at one node of the syntax.
func (s site) origins() (found []origin) {
	e, ok := s.Node().(ast.Expr)
	if !ok {
		return nil
	}
	if name, ok := e.(*ast.Ident); ok {
		found = s.typeArguments(name)
	}
	known := s.Info.Types[e]
	if !known.IsValue() || isBasic(known.Type) && typeName(known.Type) == nil {
		return found
	}
	results := 1
	if tuple, several := known.Type.(*types.Tuple); several {
		results = tuple.Len()
	}
	for i := range results {
		found = append(found, value{s, i}.origins()...)
	}
	return found
}

func (v value) origins() (found []origin) {
	o := origin{value: v, from: v.typ(), to: v.typ(), start: func(w *walk) { w.followParent(v, path{}) }}
	if types.IsInterface(o.from) {
		o.uncertain = v.comesFromLibrary()
		if o.uncertain || v.isWrappersField() {
			return []origin{o}
		}
		return nil
	}
	o.to = v.destination()
	if o.to == nil || !types.IsInterface(o.to) && !v.isGenericArgument() {
		return nil
	}
	provided := o.from
	if provider, ok := o.from.(*types.Signature); ok {
		provided = typeAt(provider.Results(), 0)
	}
	for _, as := range v.providedAs() {
		if provided != nil && !types.IsInterface(provided) {
			found = append(found, origin{value: v, from: provided, to: as, start: func(w *walk) { w.supply(as, v.site, path{}) }})
		}
	}
	return append(found, o)
}

// comesFromLibrary reports whether v is a library function's result that could be used as
// an annotated interface.
func (v value) comesFromLibrary() bool {
	call, ok := v.Node().(*ast.CallExpr)
	if !ok || len(v.candidatesOf(v.typ())) == 0 {
		return false
	}
	callee, ok := v.Info.Uses[nameOf(call.Fun)].(*types.Func)
	return ok && !v.isDispatched(callee) && !v.function(callee).hasBody() && callee.Signature().TypeParams() == nil
}

// isWrappersField reports whether v is the value that a wrapper embeds.
func (v value) isWrappersField() bool {
	selection := v.selection()
	if selection == nil || selection.Kind() != types.FieldVal {
		return false
	}
	holder := selection.Recv()
	if field := v.embeddedField(); field != nil {
		holder = field.Type()
	}
	return typeName(holder) != nil && v.Wrapped(typeName(holder)) != nil
}

func (v value) isGenericArgument() bool {
	return v.ParentEdgeKind() == edge.CallExpr_Args && isTypeParameter(v.declaredDestination())
}

// typeArguments returns an origin for each type argument of the generic function or type
// that name instantiates. A type argument hides a bare type just as a conversion to its
// constraint would.
func (s site) typeArguments(name *ast.Ident) (found []origin) {
	instance, ok := s.Info.Instances[name]
	if !ok || s.Info.Uses[name] == nil {
		return nil
	}
	generic, ok := s.Info.Uses[name].Type().(interface{ TypeParams() *types.TypeParamList })
	for i := 0; ok && i < min(instance.TypeArgs.Len(), generic.TypeParams().Len()); i++ {
		argument, parameter := instance.TypeArgs.At(i), generic.TypeParams().At(i)
		if types.IsInterface(argument) {
			continue
		}
		found = append(found, origin{value: s.value(), from: argument, to: parameter.Constraint(), start: func(w *walk) {
			switch object := s.Info.Uses[name]; {
			case !hasMethod(parameter, w.method):
			case w.hasSource(object.Pkg()):
				w.reachVariables(func(t types.Type) bool { return containsType(t, func(t types.Type) bool { return t == parameter }) }, path{})
			default:
				w.leakTo(object, s, path{})
			}
		}})
	}
	return found
}

// follow runs a walk for each method of the value that may need a lock.
func (o origin) follow() (walks []*walk) {
	candidates := o.candidatesOf(o.from)
	if len(candidates) == 0 || o.isGeneratedWith(o.from) && o.Summary(typeName(o.from)) == nil {
		return nil
	}
	for _, c := range candidates {
		if object, _, _ := types.LookupFieldOrMethod(o.from, false, c.method.Pkg(), c.method.Name()); object == nil || o.isDecoratorFunc(c.method) {
			continue
		}
		w := newWalk(o, c)
		w.noteUse(o.to)
		switch {
		case o.isDropped():
		case c.owner != nil && types.IsInterface(o.to) && hasMethod(o.to, c.method):
			// The constructor takes the struct itself, so this value can never reach it.
			w.leaks = []leak{{at: o.site}}
			return []*walk{w}
		default:
			o.start(w)
		}
		walks = append(walks, w)
		if w.isCertain() {
			break // an origin gets one finding
		}
	}
	return walks
}

// isCertain reports whether the walk will give a finding, whatever the other walks record.
func (w *walk) isCertain() bool {
	return !w.origin.uncertain && (w.owner != nil || w.usedAs != nil) && slices.ContainsFunc(w.leaks, func(l leak) bool {
		return !l.isCall || !l.at.mayHoldLock()
	})
}

// mayHoldLock reports whether s is in a function that has a directive, or may get one from an interface.
func (s site) mayHoldLock() bool {
	b := s.bodyAt(s.Cursor)
	return b != nil && (s.Locks[b.function] != nil || slices.ContainsFunc(s.interfaces, func(i types.Object) bool { return s.Summary(i).Policy(b.function.Name()) != nil }))
}

// wrapper returns the annotated type whose wrapper the value needs. It returns nil if the
// value turned out not to be bare.
func (w *walk) wrapper() types.Object {
	switch entry, implemented := w.implementationOf(w.origin.from, w.method); {
	case w.owner != nil:
		return w.owner
	case w.origin.uncertain && !w.wrapped:
		return nil
	case types.IsInterface(w.origin.from):
		return cmp.Or(w.usedAs, w.usableAs[0])
	case implemented:
		return cmp.Or(w.usedAs, entry.of)
	}
	return nil
}

// finding describes the walk's first leak that no caller's lock covers, if there is one.
func (w *walk) finding() (analysis.Diagnostic, bool) {
	o, wrapper := w.origin, w.wrapper()
	if wrapper == nil || w.depth == Local && wrapper.Pkg() != o.Types {
		return analysis.Diagnostic{}, false
	}
	i := slices.IndexFunc(w.leaks, func(l leak) bool { return !l.isCall || !w.isCoveredByCaller(l.at, wrapper) })
	if i < 0 {
		return analysis.Diagnostic{}, false
	}
	l, name := w.leaks[i], func(t types.Type) string { return types.TypeString(pointee(t), o.packageName) }
	subject, fix := "this bare "+name(o.from), "wrap it with "+model.ConstructorName(wrapper)
	if o.isWrappersField() {
		subject, fix = "the bare "+name(o.from)+" inside the wrapper", "use the wrapper itself"
	}
	if w.inModule.IsValid() {
		fix += " in its constructor (the decorator at " + o.Line(w.inModule) + " applies only within its fx.Module)"
	}
	if l.via.IsValid() {
		subject += ", which passes through " + o.Line(l.via) + ","
	}
	var what string
	switch {
	case l.isCall:
		what = fmt.Sprintf("has %s called without its lock at %s", w.method.Name(), o.Line(l.at.pos()))
	case l.to != "":
		what = fmt.Sprintf("goes to %s at %s, which can call %s without its lock", l.to, o.Line(l.at.pos()), w.method.Name())
	default:
		what = fmt.Sprintf("is used as %s, through which %s runs without its lock", name(o.to), w.method.Name())
	}
	return analysis.Diagnostic{Pos: o.pos(), End: o.Node().End(), Category: Wiring, Message: subject + " " + what + ": " + fix + orWaive}, true
}

// isCoveredByCaller reports whether the function that makes a call on the bare value
// already holds the call's keys.
func (w *walk) isCoveredByCaller(call site, wrapper types.Object) bool {
	u := call.newUse()
	u.policy = call.Summary(wrapper).Policy(w.method.Name())
	if u.body == nil || u.policy == nil {
		return false
	}
	held := u.body.heldPolicy()
	if receiver := u.body.function.Signature().Recv(); held == nil && receiver != nil && w.isDecorator(receiver.Type()) {
		held = call.Summary(wrapper).Policy(u.body.function.Name()) // a decorator of a bare value needs a wrapper itself
	}
	_, safe := u.coveredBy(held)
	return safe
}

func (c *checker) packageName(pkg *types.Package) string {
	if pkg == c.Types {
		return ""
	}
	return pkg.Name()
}
