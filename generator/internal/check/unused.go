package check

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// checkConstructed reports each wrapper that no caller gets. A wrapper counts as used if
// the program uses the result of its constructor, or if a used wrapper constructs it.
func (p *program) checkConstructed() {
	var wrappers []*model.Wrapper
	used := map[types.Object]bool{}
	for _, c := range p.checkers {
		for _, w := range c.Wrappers {
			wrappers = append(wrappers, w)
			constructor := c.Types.Scope().Lookup(model.ConstructorName(w.Object))
			used[w.Object] = slices.ContainsFunc(p.mentions[constructor], func(s site) bool { return s.givesCallersWrapper(w) })
		}
	}
	for grew := true; grew; {
		grew = false
		for _, w := range wrappers {
			for _, made := range wrappersMadeBy(w) {
				if used[w.Object] && !used[made] {
					used[made], grew = true, true
				}
			}
		}
	}
	for _, w := range wrappers {
		visible := w.Object.Exported() && w.Object.Pkg().Name() != "main"
		hasDirective := slices.ContainsFunc(w.Methods, func(m *model.Method) bool { return m.Lock != nil })
		if hasDirective && !used[w.Object] && (p.whole || !visible) && !p.waivedAt(w.Object.Pos()) {
			p.report.At(w.Object.Pos(), "no caller gets a wrapper from %s, so the locks of %s do not apply: wrap it where it is made, or write //lock:direct REASON above it if another module does",
				model.ConstructorName(w.Object), w.Object.Name())
		}
	}
}

// wrappersMadeBy returns the types whose wrappers the generated code of w constructs:
// those that it embeds, and those that its methods hand out.
func wrappersMadeBy(w *model.Wrapper) (made []types.Object) {
	for _, method := range slices.Concat(w.Methods, w.Unlocked) {
		if method.Promoted != nil {
			made = append(made, method.Promoted.From.Obj())
		}
		for _, handout := range method.Handouts {
			made = append(made, handout.Type.Obj())
		}
	}
	return made
}

// givesCallersWrapper reports whether s, a mention of w's constructor, gives callers a
// wrapper. A type may wrap itself only to call its own methods. That counts only if every
// annotated method is called through a wrapper somewhere.
func (s site) givesCallersWrapper(w *model.Wrapper) bool {
	result, call := called(s.Cursor)
	if call != nil {
		result = result.Parent()
	}
	b := s.bodyAt(s.Cursor)
	switch {
	case s.at(result).value().isDropped():
		return false
	case b == nil || !b.isPartOf(w.Object):
		return true
	case b.function == w.Object:
		return false
	case result.ParentEdgeKind() == edge.ReturnStmt_Results && b.function.Exported():
		return true
	}
	return !slices.ContainsFunc(w.Methods, func(m *model.Method) bool {
		return !slices.ContainsFunc(s.dispatches[m.Func.Name()], func(use site) bool { return !use.bareCalls[use] })
	})
}

// isPartOf reports whether the function is owner, a method of owner, or a method of an
// implementation of owner.
func (b *body) isPartOf(owner types.Object) bool {
	own := model.Owner(b.function)
	for _, entries := range b.implementations {
		if slices.ContainsFunc(entries, func(entry implementation) bool { return entry.of == owner && entry.whole == own }) {
			return true
		}
	}
	return own == owner
}
