package model

import (
	"fmt"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/internal/gotype"
)

// A CarrierKind is the way in which a parameter contains a context.
type CarrierKind int

// The kinds of carrier. If a function has several, the earliest in this list is used.
// A framework is recognized by its methods, so that all its major versions work.
const (
	NoContext      CarrierKind = iota
	PlainContext               // context.Context
	PlainRequest               // *http.Request
	RequestField               // c.Request, as in gin
	RequestMethods             // c.Request() and c.SetRequest, as in echo
	UserContext                // c.UserContext() and c.SetUserContext, as in fiber 2
	ContextMethods             // c.Context() and c.SetContext, as in fiber 3
	CustomContext              // a user's own context type, which the hold's context cannot replace
)

// CarrierKindOf returns how a value of type t contains a context.
func CarrierKindOf(t types.Type) CarrierKind {
	switch {
	case IsContext(t):
		return PlainContext
	case IsRequest(t):
		return PlainRequest
	case !implementsContext(t) && !givesResponse(t):
		return NoContext
	case hasRequestField(t):
		return RequestField
	case hasProperty(t, "Request", IsRequest):
		return RequestMethods
	case hasProperty(t, "UserContext", IsContext):
		return UserContext
	case hasProperty(t, "Context", IsContext):
		return ContextMethods
	case implementsContext(t):
		return CustomContext
	}
	return NoContext
}

// Getter returns the field or method through which a framework's context gives its request
// or context, or "". For a method, the setter's name is "Set" and that name.
func (c CarrierKind) Getter() string {
	return map[CarrierKind]string{RequestField: "Request", RequestMethods: "Request", UserContext: "UserContext", ContextMethods: "Context"}[c]
}

// Context returns the expression for the context within the named parameter.
func (c CarrierKind) Context(name string) string {
	switch c {
	case PlainRequest:
		return name + ".Context()"
	case RequestField:
		return name + ".Request.Context()"
	case RequestMethods:
		return name + ".Request().Context()"
	case UserContext, ContextMethods:
		return name + "." + c.Getter() + "()"
	default:
		return name
	}
}

// IsContext reports whether t is context.Context, or an interface with just its methods.
func IsContext(t types.Type) bool {
	methods, isInterface := t.Underlying().(*types.Interface)
	_, isParameter := types.Unalias(t).(*types.TypeParam)
	return isInterface && !isParameter && methods.NumMethods() == len(contextMethods) && implementsContext(t)
}

// IsRequest reports whether t is *http.Request.
func IsRequest(t types.Type) bool {
	pointer, ok := types.Unalias(t).(*types.Pointer)
	return ok && gotype.IsNamed(pointer.Elem(), "net/http", "Request")
}

var contextMethods = []string{"Deadline", "Done", "Err", "Value"}

// implementsContext reports whether t has the methods of context.Context. It compares
// names, since the package may not import context. Temporal's workflow.Context has the
// same names, but its Done does not return a Go channel.
func implementsContext(t types.Type) bool {
	if !hasMethods(t, contextMethods...) {
		return false
	}
	_, isChannel := resultOf(t, "Done").(*types.Chan)
	return isChannel
}

func hasRequestField(t types.Type) bool {
	object, _, indirect := types.LookupFieldOrMethod(t, false, nil, "Request")
	field, ok := object.(*types.Var)
	return ok && indirect && IsRequest(field.Type())
}

// hasProperty reports whether t has a getter of that name and a setter.
func hasProperty(t types.Type, name string, wanted func(types.Type) bool) bool {
	value, setter := resultOf(t, name), methodOf(t, "Set"+name)
	return value != nil && wanted(value) && setter != nil && setter.Params().Len() == 1 && wanted(setter.Params().At(0).Type())
}

func checkContext(e *exprkey.Expr) error {
	if e.IsList() || CarrierKindOf(e.Type()) == NoContext {
		return fmt.Errorf("%s is neither a context.Context, a *http.Request nor a framework's context", e)
	}
	return nil
}

// findCarrier finds the caller's context, and the parameter through which the body gets
// the hold's context.
func (l *lockReader) findCarrier() {
	l.Context = l.Values[directive.Ctx]
	if l.Context == nil {
		l.Context = l.contextParameter()
	}
	if l.Context != nil && CarrierKindOf(l.Context.Type()) != CustomContext && l.Context.Variable() != l.signature.Recv() {
		l.Carrier = l.Context.Variable()
	}
	if l.Carrier == nil && l.Is(directive.Tx, "true") {
		l.report.At(l.Setting(directive.Tx).Pos, "%s has no context to carry the transaction: give it a context.Context parameter", l.function.Name())
	}
}

func (l *lockReader) contextParameter() *exprkey.Expr {
	for kind := PlainContext; kind <= CustomContext; kind++ {
		found := slices.DeleteFunc(slices.Collect(l.signature.Params().Variables()), func(v *types.Var) bool { return CarrierKindOf(v.Type()) != kind })
		if len(found) > 1 {
			l.report.At(l.Pos, "%s has more than one context: say with ctx= which one carries the lock", l.function.Name())
		}
		if len(found) > 0 {
			return exprkey.Parameter(found[0], parameterLabel(l.signature, found[0]))
		}
	}
	return nil
}

// parameterLabel returns what a message calls the parameter v.
func parameterLabel(signature *types.Signature, v *types.Var) string {
	if v.Name() == "" || v.Name() == "_" {
		return fmt.Sprintf("parameter %d", Position(signature, v)+1)
	}
	return v.Name()
}
