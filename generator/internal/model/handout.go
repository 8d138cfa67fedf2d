package model

import (
	"go/types"
	"slices"
)

// A Handout is a place where a method of an interface gives its caller another
// value with the same locked methods, as WithTx(tx) Repo and InTx(func(Repo))
// do. The wrapper wraps that value too.
type Handout struct {
	Type     *types.Named
	Callback int // the position of the parameter that is a function, or -1 for a result
	Position int // among the results, or the callback's parameters
}

// IsResult reports whether the value is a result, and not a callback's parameter.
func (h Handout) IsResult() bool { return h.Callback < 0 }

// Handouts returns the handouts of a method of owner. owner may be of any package.
func (p *Package) Handouts(owner types.Object, method *types.Signature) []Handout {
	if !types.IsInterface(owner.Type()) {
		return nil
	}
	var found []Handout
	add := func(list *types.Tuple, callback int) {
		for i := range list.Len() {
			if named, ok := types.Unalias(list.At(i).Type()).(*types.Named); ok && p.sharesDirective(owner, named.Obj()) {
				found = append(found, Handout{named, callback, i})
			}
		}
	}
	add(method.Results(), -1)
	for i := range method.Params().Len() {
		if callback, ok := method.Params().At(i).Type().Underlying().(*types.Signature); ok {
			add(callback.Params(), i)
		}
	}
	return found
}

// sharesDirective reports whether other is the interface owner, or shares an annotated
// method with it through embedding. A value of an unrelated annotated interface is left
// alone, since it was probably wrapped before it was stored.
func (p *Package) sharesDirective(owner, other types.Object) bool {
	methods, ok := other.Type().Underlying().(*types.Interface)
	return ok && p.Summary(other) != nil && slices.ContainsFunc(slices.Collect(methods.Methods()), func(method *types.Func) bool {
		own, _, _ := types.LookupFieldOrMethod(owner.Type(), false, method.Pkg(), method.Name())
		return own != nil && own.(*types.Func).Origin() == method.Origin() && p.Summary(other).Policy(method.Name()) != nil
	})
}

// collectHandouts adds the handouts to w's methods. It must run after all the package's
// wrappers have their summaries.
func (r *reader) collectHandouts(w *Wrapper) {
	methods, ok := w.Object.Type().Underlying().(*types.Interface)
	if !ok {
		return
	}
	for function := range methods.Methods() {
		handouts := r.Handouts(w.Object, function.Signature())
		if len(handouts) == 0 || !function.Exported() && function.Pkg() != r.Types {
			continue
		}
		if i := slices.IndexFunc(w.Methods, func(m *Method) bool { return m.Func.Name() == function.Name() }); i >= 0 {
			w.Methods[i].Handouts = handouts
		} else {
			w.Unlocked = append(w.Unlocked, &Method{Func: function, Signature: function.Signature(), Constraint: w.Constraint, Handouts: handouts})
		}
	}
}
