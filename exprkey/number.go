package exprkey

import (
	"go/constant"
	"go/types"
	"time"

	"github.com/lockgen/lockgen/internal/gotype"
)

// AsDuration checks that e is a time.Duration. Of the bare numbers it accepts
// only 0 and -1: any other would be nanoseconds, which nobody means.
func (e *Expr) AsDuration(scope *Scope) (*Expr, error) {
	if err := e.single(); err != nil {
		return nil, err
	}
	if e.op == opChoice {
		return e.withBranches(scope.Duration, func(branch *Expr) (*Expr, error) { return branch.AsDuration(scope) })
	}
	e = dereferenced(e)
	if gotype.IsNamed(e.typ, "time", "Duration") {
		return e, nil
	}
	if e.value == nil || !is(e.typ, types.IsNumeric) {
		return nil, errorAt(e.offset, "%s has type %s, not time.Duration: write a duration such as 3s, or time.Duration(n)*time.Second", e, gotype.String(e.typ))
	}
	if n, exact := constant.Int64Val(constant.ToInt(e.value)); exact && (n == 0 || n == -1) {
		return duration(time.Duration(n), e.label, e.offset, scope), nil
	}
	if e.op == opLiteral {
		return nil, errorAt(e.offset, "%s has no unit: write %[1]ss or %[1]sms", e)
	}
	return nil, errorAt(e.offset, "%s is a number with no unit: write a duration such as 3s, or multiply it by time.Second", e)
}

// AsCount returns e as an int. It checks that e is an integer and, if it is constant, that
// it is between 1 and most.
func (e *Expr) AsCount(most int64) (*Expr, error) {
	if err := e.single(); err != nil {
		return nil, err
	}
	if e.op == opChoice {
		return e.withBranches(types.Typ[types.Int], func(branch *Expr) (*Expr, error) { return branch.AsCount(most) })
	}
	e = dereferenced(e)
	if !is(e.typ, types.IsInteger) {
		return nil, errorAt(e.offset, "%s has type %s: write an integer", e, gotype.String(e.typ))
	}
	if e.value != nil {
		if n, exact := constant.Int64Val(e.value); !exact || n < 1 || n > most {
			return nil, errorAt(e.offset, "%s is not allowed: write a number from 1 to %d", e.value, most)
		}
	}
	if isKind(e.typ, types.UntypedInt) {
		return e, nil
	}
	return converted(e, types.Typ[types.Int]), nil
}

func duration(d time.Duration, label string, offset int, scope *Scope) *Expr {
	return &Expr{op: opDuration, typ: scope.Duration, value: constant.MakeInt64(int64(d)), label: label, offset: offset}
}

// Duration returns the value of a duration that is written out, such as 3s or -1.
func (e *Expr) Duration() (time.Duration, bool) {
	if e.op != opDuration {
		return 0, false
	}
	n, _ := constant.Int64Val(e.value)
	return time.Duration(n), true
}
