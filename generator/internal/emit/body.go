package emit

import (
	"go/types"
	"strconv"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// recorded reports whether the call goes through package idempotency.
func (f *function) recorded() bool {
	return f.Lock.Has(directive.Idempotent) || f.Lock.Has(directive.Ticket)
}

func (f *function) body() []jen.Code {
	ctx := ""
	w := exprkey.NewWriter(f.names, func(why string) string { return f.badKey(ctx, quote(why)) })
	w.OnError = func(err string) string {
		if f.err == "" {
			return f.badKey(ctx, err+".Error()")
		}
		return f.returnStatement(err)
	}
	ctx = f.context(w)
	if f.recorded() {
		return f.runRecorded(w, ctx)
	}
	call := f.lockCall(w)
	return append(statements(w), f.runLocked(ctx, call)...)
}

func statements(w *exprkey.Writer) []jen.Code {
	var code []jen.Code
	for _, line := range w.Statements() {
		code = append(code, jen.Id(line))
	}
	return code
}

// badKey returns the statement that fails the call with lock.ErrBadKey. why is a Go
// expression of type string. ctx is empty while the context itself is being computed.
func (f *function) badKey(ctx, why string) string {
	if ctx == "" {
		ctx = f.background()
	}
	failure := f.Import(exprkey.GeneratedPackage) + ".BadKey(" + ctx + ", " + f.locks + ", " + strconv.Quote(f.Lock.Label) + ", " + why + ")"
	if f.err == "" {
		return "_ = " + failure + " // logged and counted\nreturn"
	}
	return f.returnStatement(failure)
}

func quote(text string) string {
	if strings.Contains(text, `"`) && strconv.CanBackquote(text) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

// returnStatement returns the statement that returns zero values and err.
func (f *function) returnStatement(err string) string {
	if f.err == "" {
		return "return"
	}
	var values []string
	for _, r := range f.results {
		values = append(values, r.zero)
	}
	return "return " + strings.Join(append(values, err), ", ")
}

// runLocked writes the code that acquires the lock, defers its release and calls the
// method.
func (f *function) runLocked(ctx string, call jen.Code) []jen.Code {
	hold, err, null := f.local("hold"), f.err, f.builtin("nil")
	outcome := "&" + err
	if err == "" {
		err, outcome = f.local("err"), null
	}
	failed := jen.Id(f.returnStatement(err))
	if f.err == "" {
		failed.Comment("logged and counted")
	}
	code := []jen.Code{
		jen.List(jen.Id(hold), jen.Id(err)).Op(":=").Id(f.locks).Dot("Acquire").Call(jen.Id(ctx), call),
		jen.If(jen.Id(err).Op("!=").Id(null)).Block(failed),
		jen.Defer().Id(hold).Dot("Release").Call(jen.Id(outcome)),
	}
	if f.Lock.Has(directive.OnBusy) {
		code = append(code, jen.If(jen.Id(hold).Dot("Skipped").Call()).Block(jen.Id(f.returnStatement(null))))
	}
	if f.Lock.Is(directive.Tx, "true") {
		return append(code, f.throughClosure(hold, func(closure jen.Code) jen.Code {
			return jen.Id(hold).Dot("Transact").Call(closure)
		})...)
	}
	return append(code, f.calls(hold, hold+".Context()", func(call jen.Code, last bool) []jen.Code {
		if f.err == "" && !last {
			return []jen.Code{call, jen.Return()}
		}
		return []jen.Code{f.finish(call)}
	})...)
}

// calls writes the call of the method. If there is a fallback, a conditional call of that
// comes first. end writes the statements that make one call and return.
func (f *function) calls(hold, ctx string, end func(call jen.Code, last bool) []jen.Code) []jen.Code {
	code := f.swapContext(ctx)
	if f.Lock.Fallback != nil {
		code = append(code, jen.If(jen.Id(hold).Dot("Unlocked").Call()).Block(end(f.call(f.Lock.Fallback, ctx), false)...))
	}
	return append(code, end(f.call(f.Func, ctx), true)...)
}

func (f *function) call(target *types.Func, ctx string) jen.Code {
	if f.owner == "" {
		return jen.Id(f.Object(target) + f.typeArguments).Add(f.arguments(ctx))
	}
	if target == f.Lock.Fallback {
		return jen.Id(f.self).Dot(target.Name()).Add(f.arguments(ctx)) // the wrapper never overrides it
	}
	return jen.Id(f.owner + target.Name()).Add(f.arguments(ctx))
}

// throughClosure writes the call inside a func(context.Context) error, and then returns
// the results that the closure assigned. run writes the runtime call that takes the
// closure.
func (f *function) throughClosure(hold string, run func(closure jen.Code) jen.Code) []jen.Code {
	var ctx string
	switch carrier := f.Lock.Carrier; {
	case carrier != nil && model.IsContext(carrier.Type()):
		ctx = f.variables[carrier]
	case carrier != nil:
		ctx = f.local("ctx")
	}
	closure := jen.Func().Params(jen.Id(ctx).Id(f.Import("context") + ".Context"))
	if len(f.results) == 0 {
		body := f.calls(hold, ctx, func(call jen.Code, _ bool) []jen.Code { return []jen.Code{jen.Return(call)} })
		return []jen.Code{jen.Return(run(closure.Id(f.builtin("error")).Block(body...)))}
	}
	var results []jen.Code
	for _, r := range f.results {
		results = append(results, jen.Id(r.name))
	}
	results = append(results, jen.Id(f.err))
	body := f.calls(hold, ctx, func(call jen.Code, _ bool) []jen.Code {
		return []jen.Code{jen.List(results...).Op("=").Add(call), jen.Return(jen.Id(f.err))}
	})
	closure.Params(jen.Id(f.err).Id(f.builtin("error"))).Block(body...)
	return []jen.Code{jen.Id(f.err).Op("=").Add(run(closure)), jen.Return(results...)}
}
