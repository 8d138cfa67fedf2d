package check

import (
	"cmp"
	"go/ast"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/model"
	"github.com/lockgen/lockgen/internal/gotype"
)

// RuntimeModule is the path of the module that services import.
const RuntimeModule = "github.com/lockgen/lockgen/runtime"

// TxPackages are the stores whose Tx and DB give a body its transaction.
var TxPackages = []string{RuntimeModule + "/sqlstore", RuntimeModule + "/pgxstore"}

func isOfStore(object types.Object, name string) bool {
	return slices.ContainsFunc(TxPackages, func(path string) bool { return gotype.IsObject(object, path, name) })
}

// checkTransactions reports each tx=true method that has no way to reach its
// transaction. Its writes would be committed outside the transaction.
func (p *program) checkTransactions() {
	// A handle is a store's DB(), which runs statements in the context's transaction.
	// Each binary that enables transactions needs its own.
	handles := p.mentionsOf(func(function *types.Func) bool { return isOfStore(function, "DB") })
	var withoutHandle []*types.Package
	for _, s := range p.mentionsOf(func(function *types.Func) bool {
		return gotype.IsObject(function, exprkey.LockPackage, "WithTransactions")
	}) {
		for _, binary := range p.binaries[s.Types] {
			if anyRunsIn(binary, s) && !anyRunsIn(binary, handles...) {
				withoutHandle = append(withoutHandle, binary)
			}
		}
	}
	ownHandle := p.hasOwnHandle()
	for _, c := range p.checkers {
		for _, annotated := range c.Annotated() {
			if !c.Locks[annotated].Is(directive.Tx, "true") || c.Waived(annotated.Pos()) {
				continue
			}
			constructions := p.mentions[c.Types.Scope().Lookup(model.ConstructorName(model.Owner(annotated)))]
			lacksHandle := len(handles) == 0 || slices.ContainsFunc(withoutHandle, func(binary *types.Package) bool { return anyRunsIn(binary, constructions...) })
			c.checkTransaction(annotated, ownHandle || !lacksHandle)
		}
	}
}

// checkTransaction checks the bodies that run under one tx=true. We cannot tell which
// statements go through a handle. So if there is one, a body only has to use its context.
func (c *checker) checkTransaction(annotated *types.Func, hasHandle bool) {
	lock, bodies := c.Locks[annotated], c.bodiesOf(annotated)
	carrier := model.Position(annotated.Signature(), lock.Carrier)
	// If one implementation passes, the others may be fakes with no database.
	if slices.ContainsFunc(bodies, func(f function) bool { return hasHandle && f.usesContext(carrier) || f.usesTx(map[function]bool{}) }) {
		return
	}
	for _, f := range bodies {
		switch pos := lock.Setting(directive.Tx).Pos; {
		case c.waivedAt(f.object.Pos()):
		case hasHandle:
			c.report.At(pos, "%s never uses the context that carries its transaction, so its writes are outside it: pass %s to each statement, or remove tx",
				model.Title(f.object), cmp.Or(f.contextAt(carrier), "that context"))
		default:
			c.report.At(pos, "%s never uses its transaction, so its writes are outside it: give your data layer the store's DB(), write through Tx(ctx) of sqlstore or pgxstore, or remove tx",
				model.Title(f.object))
		}
	}
}

func (p *program) mentionsOf(match func(*types.Func) bool) (found []site) {
	for object, mentions := range p.mentions {
		if function, ok := object.(*types.Func); ok && match(function) {
			found = append(found, mentions...)
		}
	}
	return found
}

// hasOwnHandle reports whether the program has its own version of a store's DB(). That is
// an Exec or ExecContext method that uses the context's transaction, and that only a
// library calls.
func (p *program) hasOwnHandle() bool {
	return slices.ContainsFunc(slices.Concat(p.methods["ExecContext"], p.methods["Exec"]), func(method *types.Func) bool {
		return len(p.callers(p.declared[method], true)) == 0 && p.declared[method].usesTx(map[function]bool{})
	})
}

// bodiesOf returns the functions that run under the directive of annotated, and so should
// use its transaction.
func (p *program) bodiesOf(annotated *types.Func) (found []function) {
	if f := p.function(annotated); f.hasBody() {
		return []function{f}
	}
	for _, method := range p.methods[annotated.Name()] {
		if slices.ContainsFunc(p.implementations[method], func(entry implementation) bool {
			return methodOf(entry.of.Type(), annotated.Pkg(), annotated.Name()) == annotated
		}) {
			found = append(found, p.declared[method])
		}
	}
	return found
}

// usesTx reports whether some chain of calls leads from f to a store's Tx.
func (f function) usesTx(visited map[function]bool) bool {
	if !f.hasBody() || visited[f] {
		return f.object != nil && isOfStore(f.object, "Tx")
	}
	visited[f] = true
	for cursor := range f.source.Preorder((*ast.Ident)(nil), (*ast.CallExpr)(nil)) {
		var next []function
		switch s := f.source.at(cursor); node := s.Node().(type) {
		case *ast.CallExpr:
			if s.Info.Types[node.Fun].IsValue() {
				next = s.callees()
			}
		case *ast.Ident:
			if _, isFunction := s.Info.Uses[node].(*types.Func); isFunction {
				next = s.functions()
			}
		}
		if slices.ContainsFunc(next, func(f function) bool { return f.usesTx(visited) }) {
			return true
		}
	}
	return false
}
