// Package check finds code in which a directive would silently not apply, or
// would deadlock.
//
// It has one rule. A bare value, which is an annotated struct or an
// implementation of an annotated interface, may go only to its wrapper's
// constructor, or to places where its annotated methods are not called. While
// the value has its own type, that type shows each call (direct.go). Once it is
// in an interface, it is followed through the program (bare.go and walk.go).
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
	// Local is what fails generation: the package's uses of its own directives.
	Local Depth = iota
	// Full adds the uses of other packages' directives.
	Full
)

// Wiring is the category of a finding about where a bare value goes. Its fix
// needs the wrapper, so it does not keep the wrapper from being written.
const Wiring = "wiring"

const orWaive = ", or write //lock:direct REASON if that is meant"

// program is the packages whose function bodies are seen.
type program struct {
	checkers   []*checker
	depth      Depth
	report     finding.Report
	whole      bool // see [Program]
	binaries   map[*types.Package][]*types.Package
	interfaces []types.Object // those with directives

	index
	candidates      map[types.Type][]candidate
	implementations map[*types.Func][]implementation
	bareCalls       map[site]bool // methods of an interface that are selected from a bare value
}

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

// annotatedInterfaces returns the interfaces of pkg that have directives, as p knows them.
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

// reportUnlessWaived reports a finding at cursor, unless it is waived.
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

// waivedAt is for a declaration, which may be in any package.
func (p *program) waivedAt(pos token.Pos) bool {
	return slices.ContainsFunc(p.checkers, func(c *checker) bool { return c.Waived(pos) })
}
