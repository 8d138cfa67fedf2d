package emit

import (
	"go/constant"
	"go/types"
	"strconv"
	"strings"
	"time"

	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/internal/gotype"
)

// fields is a struct literal with a field on each line, in the order given.
type fields []jen.Code

func (l *fields) set(name, value string) { *l = append(*l, jen.Id(name+": "+value)) }

func (l fields) of(typ string) jen.Code {
	return jen.Id(typ).Custom(jen.Options{Open: "{", Close: "}", Separator: ",", Multi: true}, l...)
}

// lockCall writes the directive as a lock.Call.
func (f *function) lockCall(w *exprkey.Writer) jen.Code {
	l, lock := f.Lock, f.Import(exprkey.LockPackage)
	var call fields
	call.set("Name", strconv.Quote(l.Label))
	if key := l.Values[directive.Key]; key != nil {
		write := w.Value
		if f.recorded() {
			write = w.NonEmpty // idempotency.Do would read an empty key as "no lock key"
		}
		if key.IsList() {
			call.set("Keys", write(key, "keys"))
		} else {
			call.set("Key", write(key, "key"))
		}
	}
	if l.Is(directive.Mode, "read") {
		call.set("Mode", lock+".Read")
	}
	if permits := l.Values[directive.Permits]; permits != nil {
		call.set("Mode", lock+".Permit")
		call.set("Permits", w.Value(permits, "permits"))
	}
	if !l.Has(directive.OnBusy) {
		call.set("Wait", f.duration(w, directive.Wait, lock+".Forever"))
	}
	call.set("Lease", f.duration(w, directive.Lease, lock+".Watchdog"))
	if l.Has(directive.AtLeast) {
		call.set("AtLeast", f.duration(w, directive.AtLeast, ""))
	}
	f.setFailure(&call, w)
	f.setFlag(&call, "NoReentry", l.Is(directive.Reentrant, "false"))
	f.setFlag(&call, "SkipIfBusy", l.Has(directive.OnBusy))
	f.setFlag(&call, "Fallback", l.Fallback != nil)
	f.setFlag(&call, "Tx", l.Is(directive.Tx, "true"))
	return call.of(lock + ".Call")
}

// duration writes an option's value, or its default. minusOne is the runtime's constant
// for -1.
func (f *function) duration(w *exprkey.Writer, option, minusOne string) string {
	d := directive.DefaultDuration(option)
	if e := f.Lock.Values[option]; e != nil {
		literal, ok := e.Duration()
		if !ok {
			return w.Value(e, option)
		}
		d = literal
	}
	switch d {
	case 0:
		return "0"
	case -time.Nanosecond:
		return minusOne
	}
	return w.Duration(d)
}

// setFailure writes the value of fail=. Anything but a constant message goes in a closure,
// so that it is computed only when the key is busy.
func (f *function) setFailure(call *fields, w *exprkey.Writer) {
	failure := f.Lock.Values[directive.Fail]
	switch {
	case failure == nil:
		return
	case failure.Constant() != nil && failure.Constant().Kind() == constant.String && !isError(failure.Type()):
		call.set("BusyMessage", w.Value(failure, "message"))
		return
	}
	// If the value cannot be computed, the closure returns nil, and the runtime uses its default message.
	lazy := exprkey.NewWriter(f.names, func(string) string { return "return " + f.builtin("nil") })
	var value string
	switch {
	case !isError(failure.Type()):
		value = f.Import("errors") + ".New(" + lazy.Value(failure, "message") + ")"
	case types.IsInterface(failure.Type()):
		value = lazy.Value(failure, "busy")
	default:
		value = lazy.NonNil(failure) // a nil pointer would be an error that panics when printed
	}
	body := "return " + value
	if statements := lazy.Statements(); len(statements) > 0 {
		body = "\n" + strings.Join(statements, "\n") + "\n" + body + "\n"
	}
	call.set("BusyError", "func() "+f.builtin("error")+" { "+body+" }")
}

func isError(t types.Type) bool { return types.AssignableTo(t, gotype.Error) }

func (f *function) setFlag(call *fields, name string, set bool) {
	if set {
		call.set(name, f.builtin("true"))
	}
}

func (l *fields) setUnlessEmpty(name, value string) {
	if value != "" {
		l.set(name, value)
	}
}
