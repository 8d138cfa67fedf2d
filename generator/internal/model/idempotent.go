package model

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/storable"
	"github.com/lockgen/lockgen/internal/gotype"
)

// reservedPrefix begins the keys that the runtime keeps for itself.
const reservedPrefix = "lockgen:"

func asRecordKey(e *exprkey.Expr) (*exprkey.Expr, error) {
	key, err := e.AsText()
	switch {
	case err != nil:
		return nil, err
	case key.Prefix() == "":
		return nil, fmt.Errorf(`%s does not begin with a constant, so another method could share its records: add one that names the operation, as in "pay:"+id`, e)
	case strings.HasPrefix(key.Prefix(), reservedPrefix):
		return nil, fmt.Errorf("keys that begin with %q are reserved: choose another constant", reservedPrefix)
	}
	return key, nil
}

func asTicket(e *exprkey.Expr) (*exprkey.Expr, error) {
	if e.Constant() != nil {
		return nil, fmt.Errorf("%s is a constant, but each submission has its own ticket: name the parameter or field that holds it", e)
	}
	return e.AsText()
}

func asSame(e *exprkey.Expr) ([]*exprkey.Expr, error) {
	values, err := e.Values()
	for _, value := range values {
		if value.Constant() != nil || value.Type() == types.Typ[types.UntypedNil] {
			return nil, fmt.Errorf("%s is the same in every request: name arguments or their fields, unquoted, or write same=none", value)
		}
	}
	return values, err
}

func checkCondition(e *exprkey.Expr) error {
	switch {
	case e.IsList() || !types.Identical(types.Default(e.Type()).Underlying(), types.Typ[types.Bool]):
		return fmt.Errorf(`%s is not true or false: write a condition, as in when=req.Key != ""`, e)
	case e.Constant() != nil:
		return fmt.Errorf("%s is the same in every request: test an argument, or remove when", e)
	}
	return nil
}

// RecordPrefix returns the constant that names the records of l, or "".
func (l *Lock) RecordPrefix() string {
	if l == nil || l.Values[directive.Idempotent] == nil {
		return ""
	}
	return l.Values[directive.Idempotent].Prefix()
}

// readIdempotency checks that the arguments can be compared, so that a repeated call is
// recognized, and that the results can be stored, so that it is answered.
func (l *lockReader) readIdempotency() {
	idempotent := l.Setting(directive.Idempotent)
	if idempotent == nil {
		return
	}
	var stored []types.Type
	results := l.signature.Results()
	for i := range results.Len() - 1 {
		stored = append(stored, l.readResult(results.At(i))...)
	}
	for v := range l.signature.Params().Variables() {
		switch {
		case IsContext(v.Type()) || v == l.Carrier && l.Has(directive.Same):
		case gotype.IsNamed(v.Type(), "net/http", "ResponseWriter"):
			l.report.At(v.Pos(), "a repeat would get an empty response: use the middleware lockhttp.Idempotent, or move idempotent to a method that returns what the handler writes")
			return
		case v == l.Carrier:
			l.report.At(v.Pos(), "%s cannot be compared: say what identifies the request with same=, or write same=none", parameterLabel(l.signature, v))
		default:
			stored = append(stored, l.readArgument(v)...)
		}
	}
	if same := l.Setting(directive.Same); same != nil {
		for _, e := range l.Same {
			if err := storable.Comparable(types.Default(e.Type())); err != nil {
				l.report.At(same.TextPos, "same: %s: %v; name its plain fields", e, err)
			}
			stored = append(stored, e.Type())
		}
	}
	l.Protobufs = slices.ContainsFunc(stored, storable.HasMessages)
	l.SameKeys = l.Has(directive.Key) && !l.Has(directive.Same) && l.Values[directive.Key].Reads(l.isNotCompared)
}

// readResult checks that a result can be stored. It returns the result's type if the
// runtime's own codec will encode it.
func (l *lockReader) readResult(v *types.Var) (stored []types.Type) {
	const refusal = "this result cannot be replayed: %v; "
	switch {
	case l.Is(directive.Result, "none"):
	case l.Is(directive.Result, "json"):
		if err := storable.JSON(v.Type()); err != nil {
			l.report.At(v.Pos(), refusal+`tag the field json:"-", or write result=none`, err)
		}
	default:
		if err := storable.Result(v.Type()); err != nil {
			l.report.At(v.Pos(), refusal+`write result=json or result=none, or tag the field lock:"-"`, err)
		}
		stored = append(stored, v.Type())
	}
	return stored
}

// isNotCompared reports whether object, which a key reads, can differ between two calls
// whose compared arguments are equal. If a key reads no such object, the record need not
// compare the keys.
func (l *lockReader) isNotCompared(object types.Object) bool {
	v, ok := object.(*types.Var)
	switch {
	case !ok:
		function, isFunction := object.(*types.Func)
		return isFunction && !storable.IsGetter(function)
	case v.IsField():
		return slices.ContainsFunc(l.Same, func(e *exprkey.Expr) bool { return storable.MayLeaveOut(e.Type(), v) })
	}
	isGlobal := v.Parent() != nil && v.Parent() == v.Pkg().Scope()
	isCompared := slices.ContainsFunc(l.Same, func(e *exprkey.Expr) bool { return e.Variable() == v })
	return isGlobal || slices.Contains(l.scope.Variables, v) && !isCompared
}

// readArgument checks that an argument can be compared, unless same= is set. It returns
// the argument's type if the record stores or compares it.
func (l *lockReader) readArgument(v *types.Var) (stored []types.Type) {
	if storable.Writable(v.Type()) {
		l.Writable = append(l.Writable, v)
		stored = append(stored, v.Type())
	}
	if l.Has(directive.Same) {
		return stored
	}
	label := parameterLabel(l.signature, v)
	if err := storable.Comparable(v.Type()); err != nil {
		l.report.At(v.Pos(), "%s: %v; say what identifies the request with same=", label, err)
	}
	l.Same = append(l.Same, exprkey.Parameter(v, label))
	return append(stored, v.Type())
}
