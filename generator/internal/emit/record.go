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

// recordedCall writes the directive as an idempotency.Call.
func (f *function) recordedCall(w *exprkey.Writer) jen.Code {
	l := f.Lock
	call := fields{jen.Id("Lock:").Add(f.lockCall(w))}
	if key := l.Values[directive.Idempotent]; key != nil {
		call.set("Key", w.Complete(key))
		call.set("Keep", f.duration(w, directive.Keep, ""))
		if l.Is(directive.OnUnknown, "rerun") {
			call.set("Rerun", f.builtin("true"))
		}
		setList(f, &call, "Same", l.Same, func(e *exprkey.Expr) string {
			if types.IsInterface(e.Type()) {
				// In a list of its own, so that its dynamic type counts too.
				return "[]" + f.builtin("any") + "{" + w.Value(e, "same") + "}"
			}
			return w.Value(e, "same")
		})
		setList(f, &call, "Arguments", l.Writable, f.Variable)
		setList(f, &call, "Results", f.results, func(r result) string { return "&" + r.name })
		if l.Protobufs {
			call.set("Messages", f.Import(protobufPackage)+".Messages{}")
		}
	}
	if ticket := l.Values[directive.Ticket]; ticket != nil {
		call.set("NeedsTicket", f.builtin("true"))
		call.set("Ticket", w.Value(ticket, "ticket"))
	}
	return call.of(f.Import(idempotencyPackage) + ".Call")
}

func setList[T any](f *function, call *fields, name string, list []T, write func(T) string) {
	var values []string
	for _, member := range list {
		values = append(values, write(member))
	}
	if len(values) > 0 {
		call.set(name, "[]"+f.builtin("any")+"{"+strings.Join(values, ", ")+"}")
	}
}

func (f *function) runRecorded(ctx string, call jen.Code) []jen.Code {
	return f.throughClosure("", func(closure jen.Code) jen.Code {
		return jen.Id(f.Import(idempotencyPackage)).Dot("Do").Call(jen.Id(ctx), jen.Id(f.locks), call, closure)
	})
}
