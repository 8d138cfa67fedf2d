package model

import (
	"errors"
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"time"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/internal/gotype"
)

// lockReader checks one directive against its function.
type lockReader struct {
	*Lock
	function  *types.Func
	signature *types.Signature
	scope     *exprkey.Scope
	report    finding.Report
}

// readLock type-checks the directive of a function. It returns nil if the directive is
// invalid.
func (r *reader) readLock(function *types.Func, d *directive.Directive, scope exprkey.Scope) *Lock {
	signature := function.Signature()
	scope.Variables = slices.Collect(signature.Params().Variables())
	if signature.Recv() != nil {
		scope.Variables = append(scope.Variables, signature.Recv())
	}
	invalid := d.Invalid
	l := &lockReader{
		Lock:     &Lock{Directive: d, Label: Title(function), Values: map[string]*exprkey.Expr{}},
		function: function, signature: signature, scope: &scope,
		report: func(d analysis.Diagnostic) {
			invalid = true
			r.report(d)
		},
	}
	if !l.checkDeclaration() {
		return nil
	}
	for _, setting := range d.Settings {
		l.readIn(l.scope, setting)
	}
	r.inherit(l)
	if !d.Invalid {
		l.checkResults()
	}
	waived := r.Waived(function.Pos())
	if !invalid && !waived {
		l.checkInputs()
	}
	if !invalid {
		l.findCarrier()
		l.readIdempotency()
	}
	if !invalid && !waived {
		l.checkStreams()
	}
	if invalid {
		return nil
	}
	return l.Lock
}

func (l *lockReader) reportSetting(s directive.Setting, err error) {
	pos := s.TextPos
	if fault, ok := errors.AsType[*exprkey.Error](err); ok {
		pos += token.Pos(fault.Offset)
	}
	l.report.At(pos, "%s: %v", s.Name, err)
}

// readIn type-checks a setting in scope. It reports an error as a finding, and returns
// true if there was none.
func (l *lockReader) readIn(scope *exprkey.Scope, s directive.Setting) bool {
	err := l.read(scope, s)
	if err != nil {
		l.reportSetting(s, err)
	}
	return err == nil
}

func (l *lockReader) read(scope *exprkey.Scope, s directive.Setting) error {
	switch {
	case s.Kind == directive.Word, s.Kind == directive.Values && s.Text == "none":
		return nil
	case s.Kind == directive.Label:
		l.Label = s.Text
		return nil
	case s.Kind == directive.Function:
		return l.readFallback(s.Text)
	}
	e, err := exprkey.Check(s.Text, scope)
	if err != nil {
		return err
	}
	switch s.Kind {
	case directive.Keys:
		e, err = asKeys(e)
	case directive.RecordKey:
		e, err = asRecordKey(e)
	case directive.Text:
		e, err = asTicket(e)
	case directive.Duration:
		e, err = asDuration(e, scope, s.Option)
	case directive.Count:
		e, err = e.AsCount(maxPermits)
	case directive.Failure:
		e, err = asFailure(e)
	case directive.Condition:
		err = checkCondition(e)
	case directive.Context:
		err = checkContext(e)
	default:
		l.Same, err = asSame(e)
	}
	l.Values[s.Name] = e
	return err
}

// The runtime's limits. A constant that exceeds one is refused at generation.
const (
	maxKeyLength = 1024
	maxPermits   = 1000
)

func asKeys(e *exprkey.Expr) (*exprkey.Expr, error) {
	key, err := e.AsKey()
	if err == nil && key.Constant() != nil {
		if n := len(constant.StringVal(key.Constant())); n == 0 || n > maxKeyLength {
			err = fmt.Errorf("a key has 1 to %d bytes, and this one has %d", maxKeyLength, n)
		}
	}
	return key, err
}

func asDuration(e *exprkey.Expr, scope *exprkey.Scope, option *directive.Option) (*exprkey.Expr, error) {
	e, err := e.AsDuration(scope)
	if err != nil || e.Constant() == nil {
		return e, err
	}
	n, _ := constant.Int64Val(e.Constant())
	allowed := []string{"1ms or more"}
	if option.Zero {
		allowed = []string{"0 or more"}
	}
	if option.MinusOne {
		allowed = append(allowed, "-1")
	}
	if time.Duration(n) >= time.Millisecond || n >= 0 && option.Zero || n == -1 && option.MinusOne {
		return e, nil
	}
	return nil, fmt.Errorf("%s is not allowed: write %s", e, strings.Join(allowed, ", or "))
}

func asFailure(e *exprkey.Expr) (*exprkey.Expr, error) {
	if !e.IsList() && e.Type() != types.Typ[types.UntypedNil] && types.AssignableTo(e.Type(), gotype.Error) {
		return e, nil
	}
	if e.IsList() || !isString(e.Type()) {
		return nil, fmt.Errorf(`%s is neither a message nor an error: write fail="busy" or fail=ErrBusy`, e)
	}
	return e.AsText()
}

func isString(t types.Type) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&types.IsString != 0
}
