package model

import (
	"go/types"
	"slices"
	"strings"
)

// The functions in this file recognize a type by its methods. That covers users'
// drivers, frameworks and wrappers without a list of their names.

// methodOf returns the signature of an exported method of t, or nil.
func methodOf(t types.Type, name string) *types.Signature {
	object, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
	if method, ok := object.(*types.Func); ok {
		return method.Signature()
	}
	return nil
}

// resultOf returns the type that a getter of t returns, or nil.
func resultOf(t types.Type, name string) types.Type {
	if getter := methodOf(t, name); getter != nil && getter.Params().Len() == 0 && getter.Results().Len() == 1 {
		return getter.Results().At(0).Type()
	}
	return nil
}

func hasMethods(t types.Type, names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return methodOf(t, name) == nil })
}

func hasAnyMethod(t types.Type, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return methodOf(t, name) != nil })
}

// movesBytes reports whether t has the named method with the signature of io's Read and
// Write.
func movesBytes(t types.Type, name string) bool {
	method := methodOf(t, name)
	return method != nil && method.Params().Len() == 1 && method.Results().Len() == 2 &&
		types.Identical(method.Params().At(0).Type(), types.NewSlice(types.Typ[types.Byte]))
}

func isFrom(t types.Type, paths ...string) bool {
	named := Named(t)
	return named != nil && named.Obj().Pkg() != nil && slices.Contains(paths, named.Obj().Pkg().Path())
}

// isWriter reports whether t is an io.Writer. A bytes.Buffer does not count, because a
// replay can restore its contents.
func isWriter(t types.Type) bool { return movesBytes(t, "Write") && !isFrom(t, "bytes") }

// isResponseWriter reports whether t writes the response of net/http, fasthttp or a gRPC
// stream.
func isResponseWriter(t types.Type) bool {
	return hasMethods(t, "Header", "WriteHeader") || hasMethods(t, "SetBody", "SetStatusCode") || hasMethods(t, "SendHeader", "SendMsg")
}

// givesResponse reports whether t has a getter for its response, as the contexts of echo and fiber do.
func givesResponse(t types.Type) bool {
	response := resultOf(t, "Response")
	return response != nil && isResponseWriter(response)
}

// isTransaction reports whether t is a database transaction. A business object with Commit
// and Rollback, such as a reservation, does not count.
func isTransaction(t types.Type) bool {
	if !hasMethods(t, "Commit", "Rollback") || !ReturnsError(methodOf(t, "Commit")) {
		return false
	}
	return types.IsInterface(t) || runsStatements(t) || Named(t) != nil && strings.HasSuffix(Named(t).Obj().Name(), "Tx")
}

func runsStatements(t types.Type) bool { return hasAnyMethod(t, "Exec", "ExecContext") }

// isStream reports whether a value of type t does its work after it has been returned.
func isStream(t types.Type) bool {
	switch u := t.Underlying().(type) {
	case *types.Chan:
		return true
	case *types.Signature:
		return IsIterator(u)
	}
	reads := movesBytes(t, "Read") && !isFrom(t, "bytes", "strings")
	isCursor := hasMethods(t, "Next") && hasAnyMethod(t, "Close", "Stop", "Err", "PageInfo") || hasMethods(t, "Scan", "Split")
	isRow := hasMethods(t, "Scan") && methodOf(t, "Scan").Variadic()
	return reads || isCursor || isRow || hasAnyMethod(t, "Recv", "RecvMsg") || isTransaction(t)
}

// IsIterator reports whether a range loop can run over function.
func IsIterator(function *types.Signature) bool {
	if function.Params().Len() != 1 || function.Results().Len() != 0 {
		return false
	}
	yield, ok := function.Params().At(0).Type().Underlying().(*types.Signature)
	return ok && yield.Results().Len() == 1 && types.Identical(yield.Results().At(0).Type(), types.Typ[types.Bool])
}

// searchDepth limits the search for a type within another. Deeper types are usually
// implementation details, such as the connection inside an ORM's entity.
const searchDepth = 3

// find returns the first type that match accepts: t itself, an element, or a field that
// enter accepts. It returns nil if there is none.
func find(t types.Type, depth int, enter func(*types.Var) bool, match func(types.Type) bool) types.Type {
	if match(t) {
		return t
	}
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	var inner []types.Type
	switch u := t.Underlying().(type) {
	case *types.Struct:
		for field := range u.Fields() {
			if enter(field) {
				inner = append(inner, field.Type())
			}
		}
	case interface{ Elem() types.Type }:
		inner = append(inner, u.Elem())
	}
	if depth == 1 {
		return nil
	}
	for _, t := range inner {
		if found := find(t, depth-1, enter, match); found != nil {
			return found
		}
	}
	return nil
}
