package emit

import (
	"go/types"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// parameterName suggests a name for a parameter that has none, or whose own is taken.
func parameterName(v *types.Var) string {
	switch {
	case v.Name() != "" && v.Name() != "_":
		return v.Name() + "Arg"
	case model.IsContext(v.Type()):
		return "ctx"
	}
	return nameAfter(v.Type(), "arg")
}

// nameAfter suggests a variable name for a type, such as order for *Order.
func nameAfter(t types.Type, otherwise string) string {
	if named := model.Named(t); named != nil {
		if name := named.Obj().Name(); name != model.LowerFirst(name) && name != strings.ToUpper(name) {
			return model.LowerFirst(name)
		}
	}
	return otherwise
}

// nameResults chooses the name and the zero value of each result.
func (f *function) nameResults() {
	results := slices.Collect(f.Signature.Results().Variables())
	if model.ReturnsError(f.Signature) {
		f.err, results = f.local("err"), results[:len(results)-1]
	}
	for i, v := range results {
		r := result{typ: v.Type(), name: "_"}
		if f.Lock != nil {
			r.zero = f.zero(v.Type())
		}
		if f.handsOutResult(i) || f.Lock != nil && (r.zero == "" || f.recorded() || f.Lock.Is(directive.Tx, "true")) {
			name := v.Name()
			if name == "" || name == "_" {
				name = nameAfter(v.Type(), "result")
			}
			r.name = f.local(name, "result")
		}
		if r.zero == "" {
			r.zero = r.name
		}
		f.results = append(f.results, r)
	}
}

func (f *function) parameterList() *jen.Statement {
	return jen.ParamsFunc(func(g *jen.Group) {
		for i, v := range f.parameters {
			variadic := f.Signature.Variadic() && i >= len(f.parameters)-1
			switch {
			case variadic:
				g.Id(f.variables[v]).Op("...").Id(f.signatureType(v.Type().(*types.Slice).Elem()))
			case f.groupedWithNext(i):
				g.Id(f.variables[v])
			default:
				g.Id(f.variables[v]).Id(f.signatureType(v.Type()))
			}
		}
	})
}

// groupedWithNext reports whether parameter i shares its type with the next, as in (from,
// to string).
func (f *function) groupedWithNext(i int) bool {
	last := len(f.parameters) - 1
	if i == last || i+1 == last && f.Signature.Variadic() {
		return false
	}
	return f.signatureType(f.parameters[i].Type()) == f.signatureType(f.parameters[i+1].Type())
}

func (f *function) plainSignature() jen.Code {
	return f.parameterList().ParamsFunc(func(g *jen.Group) {
		for v := range f.Signature.Results().Variables() {
			g.Id(f.signatureType(v.Type()))
		}
	})
}

func (f *function) namedSignature() jen.Code {
	return f.parameterList().ParamsFunc(func(g *jen.Group) {
		for _, r := range f.results {
			g.Id(r.name).Id(f.signatureType(r.typ))
		}
		if f.err != "" {
			g.Id(f.err).Id(f.signatureType(f.Signature.Results().At(len(f.results)).Type()))
		}
	})
}
