package emit

import (
	"go/types"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
)

const (
	idempotencyPackage = "github.com/lockgen/lockgen/runtime/idempotency"
	protobufPackage    = idempotencyPackage + "/protobuf"
)

// runRecorded writes the call of idempotency.Do, and the statements that compute its
// arguments.
func (f *function) runRecorded(w *exprkey.Writer, ctx string) []jen.Code {
	code, call := f.recordedCall(w)
	return append(code, f.throughClosure("", func(closure jen.Code) jen.Code {
		return jen.Id(f.Import(idempotencyPackage)).Dot("Do").Call(jen.Id(ctx), jen.Id(f.locks), call, closure)
	})...)
}

// recordedCall writes the directive as an idempotency.Call, and the statements before it.
func (f *function) recordedCall(w *exprkey.Writer) (before []jen.Code, _ jen.Code) {
	l := f.Lock
	call := fields{jen.Id("Lock:").Add(f.lockCall(w))}
	if l.Has(directive.Idempotent) {
		var key, same string
		if l.Has(directive.When) {
			before, key, same = f.optionalRequest(w)
		} else {
			key, same = f.request(w)
		}
		call.set("Key", key)
		f.setFlag(&call, "Optional", l.Has(directive.When))
		call.set("Keep", f.duration(w, directive.Keep, ""))
		f.setFlag(&call, "Rerun", l.Is(directive.OnUnknown, "rerun"))
		f.setFlag(&call, "RerunOnError", l.Is(directive.OnError, "rerun"))
		call.setUnlessEmpty("Same", same)
		f.setFlag(&call, "SameKeys", l.SameKeys)
		// With this flag, a transaction needs no second lock for the record.
		f.setFlag(&call, "KeysFromSame", l.Is(directive.Tx, "true") && l.Has(directive.Key) && !l.Has(directive.Same) && !l.SameKeys)
		call.setUnlessEmpty("Arguments", anyList(f, l.Writable, f.Variable))
		call.setUnlessEmpty("Results", anyList(f, f.results, func(r result) string { return "&" + r.name }))
		if format := l.Setting(directive.Result); format != nil {
			call.set("Format", f.Import(idempotencyPackage)+map[string]string{"json": ".JSON", "none": ".None"}[format.Text])
		}
		if l.Protobufs {
			call.set("Messages", f.Import(protobufPackage)+".Messages{}")
		}
	}
	if ticket := l.Values[directive.Ticket]; ticket != nil {
		f.setFlag(&call, "NeedsTicket", true)
		call.set("Ticket", w.Value(ticket, "ticket"))
	}
	return append(before, statements(w)...), call.of(f.Import(idempotencyPackage) + ".Call")
}

// request returns the record's key, and the list of values to compare or "".
func (f *function) request(w *exprkey.Writer) (key, same string) {
	return w.Complete(f.Lock.Values[directive.Idempotent]), anyList(f, f.Lock.Same, func(e *exprkey.Expr) string {
		if types.IsInterface(e.Type()) {
			// Put the value in a nested list, so that its dynamic type is compared too.
			return "[]" + f.builtin("any") + "{" + w.Value(e, "same") + "}"
		}
		return w.Value(e, "same")
	})
}

// optionalRequest is like request, for a directive with when=. The generated code computes
// the key and the values only if the condition is true, since their parts may otherwise be
// nil or empty.
func (f *function) optionalRequest(w *exprkey.Writer) (declarations []jen.Code, key, same string) {
	key = f.local("recordKey")
	declarations = append(declarations, jen.Var().Id(key).Id(f.builtin("string")))
	w.If(f.Lock.Values[directive.When], func() []string {
		keyValue, sameValue := f.request(w)
		if sameValue == "" {
			return []string{key + " = " + keyValue}
		}
		same = f.local("same")
		declarations = append(declarations, jen.Var().Id(same).Id("[]"+f.builtin("any")))
		return []string{key + " = " + keyValue, same + " = " + sameValue}
	})
	return declarations, key, same
}

// anyList writes a []any, or "" for an empty list.
func anyList[T any](f *function, list []T, write func(T) string) string {
	if len(list) == 0 {
		return ""
	}
	var values []string
	for _, member := range list {
		values = append(values, write(member))
	}
	return "[]" + f.builtin("any") + "{" + strings.Join(values, ", ") + "}"
}
