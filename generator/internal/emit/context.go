package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// context returns the expression for the caller's context. For a framework, that is the
// request's context and never the framework's own value. gin's is not cancelled when the
// client disconnects, and is reused for another request after the handler returns.
func (f *function) context(w *exprkey.Writer) string {
	e := f.Lock.Context
	if e == nil {
		return f.background()
	}
	switch kind := model.CarrierKindOf(e.Type()); {
	case kind == model.PlainContext && f.Lock.Carrier != nil:
		return f.variables[f.Lock.Carrier]
	case kind == model.RequestField, kind == model.RequestMethods:
		return f.Import(exprkey.GeneratedPackage) + ".ContextOf(" + carried(w.NonNil(e), kind) + ")"
	default:
		return kind.Context(w.NonNil(e))
	}
}

func (f *function) background() string { return f.Import("context") + ".Background()" }

// carried returns the expression for the request or the context within a framework's context.
func carried(holder string, kind model.CarrierKind) string {
	if kind == model.RequestField {
		return holder + "." + kind.Getter()
	}
	return holder + "." + kind.Getter() + "()"
}

// swapContext writes the statements that put ctx into a framework's context
// until the function returns. There are none for other carriers.
func (f *function) swapContext(ctx string) []jen.Code {
	if f.Lock.Carrier == nil {
		return nil
	}
	holder, kind := f.variables[f.Lock.Carrier], model.CarrierKindOf(f.Lock.Carrier.Type())
	if kind.Getter() == "" {
		return nil
	}
	current, replacement := carried(holder, kind), ctx
	if kind == model.RequestField || kind == model.RequestMethods {
		replacement = f.Import(exprkey.GeneratedPackage) + ".WithContext(" + ctx + ", " + current + ")"
	}
	if kind != model.RequestField {
		set := holder + ".Set" + kind.Getter()
		return []jen.Code{jen.Defer().Id(set).Call(jen.Id(current)), jen.Id(set).Call(jen.Id(replacement))}
	}
	request := f.local("request")
	return []jen.Code{
		jen.Id(request).Op(":=").Id(current),
		jen.Defer().Func().Params().Block(jen.Id(current).Op("=").Id(request)).Call(),
		jen.Id(current).Op("=").Id(replacement),
	}
}
