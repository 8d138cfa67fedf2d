package emit

import (
	"go/types"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// wrapHandouts writes the statements that wrap the values that the method hands out. They
// must come first in the method's body.
func (f *function) wrapHandouts() []jen.Code {
	var code []jen.Code
	callbacks := make([][]model.Handout, len(f.parameters))
	for _, handout := range f.Handouts {
		if !handout.IsResult() {
			callbacks[handout.Callback] = append(callbacks[handout.Callback], handout)
		} else {
			code = append(code, jen.Defer().Func().Params().Block(f.wrap(f.results[handout.Position].name, handout.Type)).Call())
		}
	}
	for i, handouts := range callbacks {
		if len(handouts) > 0 {
			code = append(code, f.wrapCallback(f.parameters[i], handouts))
		}
	}
	return code
}

func (f *function) handsOutResult(position int) bool {
	return slices.ContainsFunc(f.Handouts, func(h model.Handout) bool { return h.IsResult() && h.Position == position })
}

func (f *function) wrap(name string, t *types.Named) jen.Code {
	return jen.If(jen.Id(name).Op("!=").Id(f.builtin("nil"))).Block(
		jen.Id(name).Op("=").Id(f.constructorOf(t)).Call(jen.Id(name), jen.Id(f.locks)),
	)
}

// wrapCallback writes the code that replaces the callback v with one that wraps its
// arguments.
func (f *function) wrapCallback(v *types.Var, handouts []model.Handout) jen.Code {
	signature := v.Type().Underlying().(*types.Signature)
	var arguments, parameters, results []string
	for i := range signature.Params().Len() {
		t := signature.Params().At(i).Type()
		name := f.local(parameterName(types.NewParam(0, nil, "", t)))
		if signature.Variadic() && i == signature.Params().Len()-1 {
			arguments, parameters = append(arguments, name+"..."), append(parameters, name+" ..."+f.Type(t.(*types.Slice).Elem()))
		} else {
			arguments, parameters = append(arguments, name), append(parameters, name+" "+f.Type(t))
		}
	}
	for result := range signature.Results().Variables() {
		results = append(results, f.Type(result.Type()))
	}
	var body []jen.Code
	for _, handout := range handouts {
		body = append(body, f.wrap(arguments[handout.Position], handout.Type))
	}
	original := f.local("callback")
	call := jen.Id(original).Call(jen.Id(strings.Join(arguments, ", ")))
	if len(results) > 0 {
		call = jen.Return(call)
	}
	return jen.If(jen.Id(original).Op(":=").Id(f.variables[v]), jen.Id(original).Op("!=").Id(f.builtin("nil"))).Block(
		jen.Id(f.variables[v]).Op("=").Func().Params(jen.Id(strings.Join(parameters, ", "))).Params(jen.Id(strings.Join(results, ", "))).Block(append(body, call)...),
	)
}
