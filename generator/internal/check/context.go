package check

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// This file works out whether a context carries the caller's lock and transaction.

// rootContext follows calls of context.WithValue, WithTimeout and the like back to the
// context that e is derived from.
func (b *body) rootContext(e ast.Expr) ast.Expr {
	if call, ok := b.resolve(e).(*ast.CallExpr); ok && b.isContextCall(call) && strings.HasPrefix(b.callee(call).Name(), "With") && len(call.Args) > 0 {
		return b.rootContext(call.Args[0])
	}
	return b.resolve(e)
}

func (u *use) takesPlainContext() bool {
	signature, ok := u.body.Info.TypeOf(u.call.Fun).(*types.Signature)
	return ok && u.policy.Carrier < signature.Params().Len() && model.IsContext(signature.Params().At(u.policy.Carrier).Type())
}

// isFrameworksContext reports whether e is a web framework's own context, which does not
// carry the lock: gin's c, or c.Context() in fiber 2.
func (b *body) isFrameworksContext(e ast.Expr, held *model.Policy) bool {
	v := b.function.Signature().Params().At(held.Carrier)
	kind, term := model.CarrierKindOf(v.Type()), exprkey.VariableTerm(held.Carrier)
	return kind.Getter() != "" && b.term(e).Equal(term) || kind == model.UserContext && b.term(e).Equal(term.Select("Context").Call())
}

// contextAt returns the expression for the context in f's parameter at position carrier,
// or "" if the parameter has no name.
func (f function) contextAt(carrier int) string {
	v := f.signature().Params().At(carrier)
	if v.Name() == "" || v.Name() == "_" {
		return ""
	}
	return model.CarrierKindOf(v.Type()).Context(v.Name())
}

// usesContext reports whether f can get at the context that its wrapper passes in the
// parameter at position carrier. A framework's context carries the lock only inside
// it, so passing that as a context.Context does not count, and nor does c.Param("id").
func (f function) usesContext(carrier int) bool {
	v := f.signature().Params().At(carrier)
	getter := model.CarrierKindOf(v.Type()).Getter()
	return slices.ContainsFunc(f.source.mentions[v], func(use site) bool {
		if getter == "" {
			return true
		}
		if use.ParentEdgeKind() == edge.SelectorExpr_X {
			member := use.Info.Uses[nameOf(use.parent().expr())]
			return member == nil || member.Name() == getter || use.hasSource(member.Pkg())
		}
		destination := use.value().destination()
		return destination == nil || !model.IsContext(destination) || use.unpacksContexts()
	})
}

// unpacksContexts reports whether the program asserts the type of a context anywhere. A
// helper can get at the request's context that way, as in ctx.(*gin.Context).Request.
func (x *index) unpacksContexts() bool {
	return slices.ContainsFunc(x.assertions, func(operand site) bool { return model.IsContext(operand.value().typ()) })
}
