package emit

import (
	"go/types"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// function writes the wrapper of one method or function.
type function struct {
	*model.Method
	*names
	layout *layout

	parameters []*types.Var
	results    []result // all but the error
	err        string   // the error result's name, if it needs one

	self          string // the wrapper's receiver
	locks         string // the manager
	owner         string // the text before a wrapped method's name, such as "w.Orders."
	typeArguments string // the text after a generic function's name, such as "[K, V]"
}

type result struct {
	typ  types.Type
	name string // _ unless it is assigned or has no zero literal
	zero string
}

func newFunction(method *model.Method, l *layout, n *names) *function {
	f := &function{Method: method, names: n, layout: l, parameters: slices.Collect(method.Signature.Params().Variables())}
	// Allocate the user's parameter names first, so that a clash renames our variable.
	for _, v := range f.parameters {
		if name := v.Name(); name != "" && name != "_" && !n.used[name] {
			n.variables[v] = n.local(name)
		}
	}
	for _, v := range f.parameters {
		if n.variables[v] == "" {
			n.variables[v] = n.local(parameterName(v))
		}
	}
	return f
}

func (f *function) declaration() jen.Code {
	if _, isFunction := f.layout.Object.(*types.Func); isFunction {
		return f.functionDeclaration()
	}
	var typeParameters []string
	for _, parameter := range f.typeParameters {
		typeParameters = append(typeParameters, parameter.Obj().Name())
	}
	f.self = f.local(f.layout.receiver)
	f.locks, f.owner = f.self+"."+f.layout.locks, f.self+"."+f.layout.next+"."
	header := jen.Func().Params(jen.Id(f.self).Op("*").Id(f.layout.name + bracketed(typeParameters))).Id(f.Func.Name())

	if f.Lock == nil {
		return f.forwarding(header)
	}
	receiver := f.Signature.Recv()
	f.variables[receiver] = strings.TrimSuffix(f.owner, ".")
	if _, byPointer := types.Unalias(receiver.Type()).(*types.Pointer); f.layout.Pointer && !byPointer {
		f.variables[receiver] = "*" + f.variables[receiver]
	}
	f.nameResults()
	return f.comment(f.Func.Name() + " calls " + model.Title(f.Func)).Add(header).Add(f.namedSignature()).Block(append(f.wrapHandouts(), f.body()...)...)
}

// forwarding writes a method that has no directive of its own.
func (f *function) forwarding(header jen.Code) jen.Code {
	signature := f.plainSignature()
	if slices.ContainsFunc(f.Handouts, model.Handout.IsResult) {
		f.nameResults()
		signature = f.namedSignature()
	}
	comment, call := f.Func.Name()+" wraps what it hands out, so that the directives apply to that too.", f.finish(jen.Id(f.owner+f.Func.Name()).Add(f.arguments("")))
	if f.Promoted != nil {
		comment, call = f.Func.Name()+" applies the directive that comes with the embedded "+f.Promoted.From.Obj().Name()+".", f.delegation()
	}
	return jen.Comment(comment).Line().Add(header, signature).Block(append(f.wrapHandouts(), call)...)
}

func (f *function) functionDeclaration() jen.Code {
	var parameters string
	parameters, f.typeArguments = f.declareTypeParameters()
	// The inner signature is in the scope of the manager's name.
	inSignature := identifiers(f.signatureType(f.Signature.Params()) + f.signatureType(f.Signature.Results()))
	f.locks = f.local(firstFree(func(name string) bool { return f.locals[name] || slices.Contains(inSignature, name) }, "locks", "manager"))
	f.nameResults()
	return f.comment(f.layout.name + " returns a function that calls " + f.Func.Name()).
		Func().Id(f.layout.name + parameters).Params(jen.Id(f.locks).Op("*").Id(f.Import(exprkey.LockPackage) + ".Manager")).
		Func().Add(f.plainSignature()).Block(
		jen.Return(jen.Func().Add(f.namedSignature()).Block(f.body()...)),
	)
}

// comment quotes the directive, for editors to show and the analyzer to compare.
func (f *function) comment(subject string) *jen.Statement {
	return jen.Comment(subject + " under its directive:").Line().Comment("//").Line().Comment("//\t" + f.Lock.String()).Line()
}

// arguments writes the arguments that pass the parameters on. If ctx is not empty, it
// replaces the caller's context.
func (f *function) arguments(ctx string) jen.Code {
	return jen.CallFunc(func(g *jen.Group) {
		for i, v := range f.parameters {
			switch name := f.variables[v]; {
			case ctx != "" && v == f.Lock.Carrier && model.IsRequest(v.Type()):
				g.Id(name).Dot("WithContext").Call(jen.Id(ctx))
			case ctx != "" && v == f.Lock.Carrier && model.IsContext(v.Type()):
				g.Id(ctx)
			case f.Signature.Variadic() && i == len(f.parameters)-1:
				g.Id(name).Op("...")
			default:
				g.Id(name)
			}
		}
	})
}

// delegation writes the call that passes a promoted method to the wrapper of the embedded
// type.
func (f *function) delegation() jen.Code {
	from, inner := f.Promoted.From, strings.TrimSuffix(f.owner, ".")
	if field := f.Promoted.Field; field != nil {
		inner = f.owner + field.Name()
		switch _, isPointer := types.Unalias(field.Type()).(*types.Pointer); {
		case f.Promoted.Pointer && !isPointer:
			inner = "&" + inner
		case !f.Promoted.Pointer && isPointer:
			inner = "*" + inner
		}
	}
	return f.finish(jen.Id(f.constructorOf(from)).Call(jen.Id(inner), jen.Id(f.locks)).Dot(f.Func.Name()).Add(f.arguments("")))
}

// constructorOf returns the function that wraps a value of type t.
func (f *function) constructorOf(t *types.Named) string {
	var typeArguments []string
	for argument := range t.TypeArgs().Types() {
		typeArguments = append(typeArguments, f.Type(argument))
	}
	return f.member(t.Obj().Pkg(), model.ConstructorName(t.Obj())) + bracketed(typeArguments)
}

// finish writes "return call", or the call alone if the function has no results.
func (f *function) finish(call jen.Code) jen.Code {
	if f.Signature.Results().Len() == 0 {
		return call
	}
	return jen.Return(call)
}
