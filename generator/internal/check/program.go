package check

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// Program is a set of packages that are checked together.
type Program struct {
	Packages []*model.Package
	// Whole says that no other package is expected to use their wrappers.
	Whole bool
	// TxElsewhere says that a package they import may use one of [TxPackages].
	TxElsewhere bool
}

// Check reports what [Package] does at depth [Full], and what no one package shows.
func (whole Program) Check(report finding.Report) {
	p := newProgram(whole.Packages, Full, report)
	p.whole = whole.Whole
	p.check()
	p.checkConstructed()
	if whole.Whole && !whole.TxElsewhere {
		p.checkTransactions()
	}
	binaries := p.binaries
	checkRecordPrefixes(whole.Packages, func(a, b *types.Package) bool {
		linked := slices.ContainsFunc(binaries[a], func(main *types.Package) bool { return slices.Contains(binaries[b], main) })
		return a != b && (linked || len(binaries[a]) == 0 || len(binaries[b]) == 0)
	}, report)
}

// checkConstructed reports a wrapper that is not made, by name or by the
// wrapper of a type that embeds its type or hands it out.
func (p *program) checkConstructed() {
	var wrappers []*model.Wrapper
	used := map[types.Object]bool{}
	for _, c := range p.checkers {
		for _, w := range c.Wrappers {
			wrappers = append(wrappers, w)
			constructor := c.Types.Scope().Lookup(model.ConstructorName(w.Object))
			used[w.Object] = slices.ContainsFunc(p.mentions[constructor], func(s site) bool { return s.putsToUse(w) })
		}
	}
	for grew := true; grew; {
		grew = false
		for _, w := range wrappers {
			for _, made := range madeBy(w) {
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

// madeBy returns the types whose wrappers w makes.
func madeBy(w *model.Wrapper) (made []types.Object) {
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

// putsToUse reports whether a mention of w's constructor gives its callers a
// wrapper. One that a type makes only to call itself does not, unless that is
// how all its annotated methods are called.
func (s site) putsToUse(w *model.Wrapper) bool {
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

// isPartOf reports whether the function is owner, or a method of it or of an implementation of it.
func (b *body) isPartOf(owner types.Object) bool {
	own := model.Owner(b.function)
	for _, entries := range b.implementations {
		if slices.ContainsFunc(entries, func(entry implementation) bool { return entry.of == owner && entry.whole == own }) {
			return true
		}
	}
	return own == owner
}

// binariesOf returns, for each package, the main packages that link it.
func binariesOf(packages []*model.Package) map[*types.Package][]*types.Package {
	binaries := map[*types.Package][]*types.Package{}
	var link func(pkg, main *types.Package)
	link = func(pkg, main *types.Package) {
		if !slices.Contains(binaries[pkg], main) {
			binaries[pkg] = append(binaries[pkg], main)
			for _, imported := range pkg.Imports() {
				link(imported, main)
			}
		}
	}
	for _, pkg := range packages {
		if pkg.Types.Name() == "main" {
			link(pkg.Types, pkg.Types)
		}
	}
	return binaries
}

func anyRunsIn(binary *types.Package, sites ...site) bool {
	visited := map[types.Object]bool{}
	return slices.ContainsFunc(sites, func(s site) bool { return s.runsIn(binary, visited) })
}

// runsIn reports whether a binary links s, and uses the function or variable that s is part of.
func (s site) runsIn(binary *types.Package, visited map[types.Object]bool) bool {
	if !slices.Contains(s.binaries[s.Types], binary) {
		return false
	}
	var object types.Object
	for cursor := range s.Enclosing((*ast.FuncDecl)(nil), (*ast.ValueSpec)(nil)) {
		switch node := cursor.Node().(type) {
		case *ast.FuncDecl:
			object = s.Info.Defs[node.Name]
		case *ast.ValueSpec:
			object = s.Info.Defs[node.Names[0]]
		}
	}
	// A method, an init function and a variable named _ need no mention.
	if object == nil || s.Types == binary || s.Types.Scope().Lookup(object.Name()) != object {
		return true
	}
	if visited[object] {
		return false
	}
	visited[object] = true
	return slices.ContainsFunc(s.mentions[object], func(use site) bool { return use.runsIn(binary, visited) })
}

// checkRecordPrefixes reports two methods whose records can have one name, if
// their packages meet. That is so if one's constant begins the other's:
// "pay:"+"refund:1" is "pay:refund:"+"1".
func checkRecordPrefixes(packages []*model.Package, meet func(a, b *types.Package) bool, report finding.Report) {
	type user struct {
		function *types.Func
		prefix   string
	}
	var earlier []user
	for _, pkg := range packages {
		for _, function := range pkg.Annotated() {
			prefix := pkg.Locks[function].RecordPrefix()
			if prefix == "" {
				continue
			}
			if i := slices.IndexFunc(earlier, func(other user) bool {
				return (strings.HasPrefix(prefix, other.prefix) || strings.HasPrefix(other.prefix, prefix)) && meet(other.function.Pkg(), function.Pkg())
			}); i >= 0 {
				other := earlier[i]
				report.At(pkg.Locks[function].Setting(directive.Idempotent).TextPos,
					"idempotent: %s (%s) begins with %q too, so one could be taken for a repeat of the other: choose another constant",
					model.Title(other.function), pkg.Line(other.function.Pos()), min(prefix, other.prefix))
			}
			earlier = append(earlier, user{function, prefix})
		}
	}
}
