// Package check finds code in which a directive would silently not apply, or
// would deadlock.
//
// It has one rule. A bare value, which is an annotated struct or an
// implementation of an annotated interface, may go only to its wrapper's
// constructor, or to places where its annotated methods are not called. While
// the value has its own type, that type shows each call (direct.go). Once it is
// in an interface, it is followed through the program (bare.go and walk.go).
//
// These words have one meaning throughout the package:
//
//   - A library is a package whose function bodies are not being checked.
//   - An origin is a place where a bare value goes into an interface.
//   - A walk follows the value from one origin, for one annotated method.
//   - A leak is a place where a walk finds that the method can run without its lock.
//   - A decorator is a type whose method passes the call on to a value that it contains.
//   - A mention is an expression that names a variable, a field or a function.
//
// The analysis works on syntax and not on SSA, because a package often does not
// compile until its wrappers have been written.
package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// Depth says how much is checked.
type Depth int

const (
	// Local checks how a package uses its own directives. Generation runs this check.
	Local Depth = iota
	// Full also checks how it uses the directives of other packages, and reports code that
	// is very likely wrong but may be correct.
	Full
)

// Wiring is the category of a finding about where a bare value goes. The user needs the
// wrapper to fix such a finding, so the wrapper is still written.
const Wiring = "wiring"

const orWaive = ", or write //lock:direct REASON if that is meant"

// program is the set of packages that are being checked, and what is known about them.
type program struct {
	checkers   []*checker
	depth      Depth
	report     finding.Report
	whole      bool // see [Program]
	binaries   map[*types.Package][]*types.Package
	interfaces []types.Object // the annotated interfaces of the packages and their imports

	index
	candidates      map[types.Type][]candidate
	implementations map[*types.Func][]implementation
	bareCalls       map[site]bool // each x.M where x is an interface that may contain a bare value
}

// reportsUncertain reports whether a rule that a correct program can break applies. Such a
// rule must not stop generation.
func (p *program) reportsUncertain() bool { return p.depth == Full }

// checker is one package of a program.
type checker struct {
	*model.Package
	*program
	root inspector.Cursor

	bodies   map[*ast.FuncDecl]*body
	nestings []nesting
}

// Package checks one package, whose wrappers must be among its files.
func Package(pkg *model.Package, depth Depth, report finding.Report) {
	p := newProgram([]*model.Package{pkg}, depth, report)
	if depth == Full || len(pkg.Wrappers) > 0 || len(p.interfaces) > 0 {
		p.check()
	}
}

func newProgram(packages []*model.Package, depth Depth, report finding.Report) *program {
	p := &program{
		depth: depth, report: report, binaries: binariesOf(packages), candidates: map[types.Type][]candidate{},
		implementations: map[*types.Func][]implementation{}, bareCalls: map[site]bool{},
	}
	searched := map[*types.Package]bool{}
	for _, pkg := range packages {
		p.checkers = append(p.checkers, &checker{Package: pkg, program: p, bodies: map[*ast.FuncDecl]*body{}})
		for _, near := range append([]*types.Package{pkg.Types}, pkg.Types.Imports()...) {
			if !searched[near] {
				searched[near] = true
				p.interfaces = append(p.interfaces, annotatedInterfaces(pkg, near)...)
			}
		}
	}
	return p
}

// annotatedInterfaces returns the interfaces that pkg declares and that have directives. p
// supplies the summaries.
func annotatedInterfaces(p *model.Package, pkg *types.Package) []types.Object {
	var found []types.Object
	for _, name := range pkg.Scope().Names() {
		if object, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok && p.Summary(object) != nil && types.IsInterface(object.Type()) {
			found = append(found, object)
		}
	}
	return found
}

func (p *program) check() {
	p.buildIndex()
	p.checkBareValues()
	for _, c := range p.checkers {
		for cursor := range c.root.Preorder((*ast.Ident)(nil)) {
			function, ok := c.Info.Uses[cursor.Node().(*ast.Ident)].(*types.Func)
			if !ok {
				continue
			}
			if u := c.classify(cursor, function); u != nil && u.wrapped {
				c.checkNested(u)
			} else if u != nil {
				c.checkDirect(u)
			}
		}
		c.checkOrder()
		checkRecordPrefixes([]*model.Package{c.Package}, func(_, _ *types.Package) bool { return true }, p.report)
	}
}

// reportUnlessWaived reports a finding at cursor, unless a //lock:direct comment covers
// it.
func (c *checker) reportUnlessWaived(cursor inspector.Cursor, d analysis.Diagnostic) {
	if !c.Waived(d.Pos) && !c.at(cursor).waived() {
		c.report(d)
	}
}

// waived reports whether //lock:direct is on or above the line of s, or the
// first line of its statement.
func (s site) waived() bool {
	return len(s.Waivers) > 0 && (s.Waived(s.pos()) || s.Waived(s.statement().Pos()))
}

// waivedAt reports whether //lock:direct covers the declaration at pos, in any package of
// the program.
func (p *program) waivedAt(pos token.Pos) bool {
	return slices.ContainsFunc(p.checkers, func(c *checker) bool { return c.Waived(pos) })
}
