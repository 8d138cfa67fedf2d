package emit

import (
	"go/types"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// layout holds the names that all the methods of a wrapper share.
type layout struct {
	*model.Wrapper
	name     string // of the wrapper
	receiver string
	next     string // the embedded field
	locks    string // the field that holds the manager
}

func newLayout(w *model.Wrapper, declared map[string]bool) *layout {
	l := &layout{Wrapper: w, name: model.WrapperName(w.Object.Name()), next: w.Object.Name()}

	// A field would hide a method of the same name.
	isMethod := func(name string) bool {
		object, _, _ := types.LookupFieldOrMethod(w.Object.Type(), true, w.Object.Pkg(), name)
		_, ok := object.(*types.Func)
		return ok
	}
	if isMethod(l.next) {
		l.next = firstFree(func(name string) bool { return isMethod(name) || declared[name] }, "bare"+l.name[len("Locked"):])
	}
	l.locks = firstFree(func(name string) bool { return isMethod(name) || name == l.next }, "locks", "manager")

	parameters := map[string]bool{}
	for _, method := range w.Methods {
		for v := range method.Signature.Params().Variables() {
			parameters[v.Name()] = true
		}
	}
	l.receiver = firstFree(func(name string) bool { return parameters[name] }, "w", "l", "wrapper")
	return l
}

// declaration writes the wrapper type and its constructor.
func (l *layout) declaration(n *names) jen.Code {
	parameters, arguments := n.declareTypeParameters()
	wrapped, constructor := l.Object.Name(), model.ConstructorName(l.Object)
	pointer := ""
	if l.Pointer {
		pointer = "*"
	}
	manager := "*" + n.Import(exprkey.LockPackage) + ".Manager"
	instance := n.use(l.name) + arguments
	next, locks := n.local("next"), n.local("locks")

	code := jen.Null()
	if l.next != wrapped {
		code.Commentf("%s gives the embedded field a name that does not hide the method %s.", l.next, wrapped).Line()
		code.Type().Id(l.next + parameters).Op("=").Id(wrapped + arguments).Line().Line()
	}
	code.Commentf("%s wraps %s, and applies the //lock: directives of its methods.", l.name, wrapped).Line()
	code.Type().Id(l.name+parameters).Struct(
		jen.Id(pointer+l.next+arguments),
		jen.Id(l.locks).Id(manager),
	).Line().Line()
	unlessWrapped := jen.Null()
	if types.IsInterface(l.Object.Type()) {
		// Do not wrap a wrapper again. The inner one would wait for the outer one, if the
		// method has no context or keeps a record.
		same, ok := n.local("wrapped"), n.local("ok")
		unlessWrapped = jen.If(
			jen.List(jen.Id(same), jen.Id(ok)).Op(":=").Id(next).Assert(jen.Op("*").Id(instance)),
			jen.Id(ok).Op("&&").Id(same).Dot(l.locks).Op("==").Id(locks),
		).Block(jen.Return(jen.Id(same)))
	}
	code.Commentf("%s returns %s, with its locks taken through %s.", constructor, next, locks).Line()
	return code.Func().Id(constructor+parameters).Params(
		jen.Id(next).Id(pointer+wrapped+arguments),
		jen.Id(locks).Id(manager),
	).Op("*").Id(instance).Block(
		unlessWrapped,
		jen.Return(jen.Op("&").Id(instance).Values(jen.Id(l.next+": "+next), jen.Id(l.locks+": "+locks))),
	)
}

// declareTypeParameters returns "[K comparable, V any]" and "[K, V]", or nothing.
func (n *names) declareTypeParameters() (parameters, arguments string) {
	var declared, named []string
	for _, parameter := range n.typeParameters {
		name := parameter.Obj().Name()
		if name == "_" {
			name = firstFree(func(name string) bool { return n.locals[name] || n.pkg.Scope().Lookup(name) != nil }, "T")
			n.locals[name] = true
		}
		declared, named = append(declared, name+" "+n.signatureType(parameter.Constraint())), append(named, name)
	}
	if len(named) == 0 {
		return "", ""
	}
	// The comma keeps [T *int] from being read as an array's length. gofmt
	// drops it where it is not needed.
	return "[" + strings.Join(declared, ", ") + ",]", bracketed(named)
}

func bracketed(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}
