package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// context returns the expression for the caller's context. A framework's
// context is never used as one itself: gin's ignores the client's hang-up, and
// serves another request once the handler has returned.
func (f *function) context(w *exprkey.Writer) string {
	e := f.Lock.Context
	if e == nil {
		return f.background()
	}
	switch carriage := model.CarriageOf(e.Type()); {
	case carriage == model.PlainContext && f.Lock.Carrier != nil:
		return f.variables[f.Lock.Carrier]
	case carriage == model.RequestField, carriage == model.RequestMethods:
		return f.Import(exprkey.GeneratedPackage) + ".ContextOf(" + held(w.NonNil(e), carriage) + ")"
	default:
		return carriage.Context(w.NonNil(e))
	}
}

func (f *function) background() string { return f.Import("context") + ".Background()" }

// held returns the expression for the request or the context within a framework's context.
func held(holder string, carriage model.Carriage) string {
	if carriage == model.RequestField {
		return holder + "." + carriage.Getter()
	}
	return holder + "." + carriage.Getter() + "()"
}

// lendContext writes the statements that put ctx into a framework's context
// until the function returns. There are none for other carriers.
func (f *function) lendContext(ctx string) []jen.Code {
	if f.Lock.Carrier == nil {
		return nil
	}
	holder, carriage := f.variables[f.Lock.Carrier], model.CarriageOf(f.Lock.Carrier.Type())
	if carriage.Getter() == "" {
		return nil
	}
	current, lent := held(holder, carriage), ctx
	if carriage == model.RequestField || carriage == model.RequestMethods {
		lent = f.Import(exprkey.GeneratedPackage) + ".WithContext(" + ctx + ", " + current + ")"
	}
	if carriage != model.RequestField {
		set := holder + ".Set" + carriage.Getter()
		return []jen.Code{jen.Defer().Id(set).Call(jen.Id(current)), jen.Id(set).Call(jen.Id(lent))}
	}
	request := f.local("request")
	return []jen.Code{
		jen.Id(request).Op(":=").Id(current),
		jen.Defer().Func().Params().Block(jen.Id(current).Op("=").Id(request)).Call(),
		jen.Id(current).Op("=").Id(lent),
	}
}
