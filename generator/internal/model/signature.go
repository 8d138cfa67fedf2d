package model

import (
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"strings"

	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/internal/gotype"
	"github.com/lockgen/lockgen/internal/spelling"
)

// checkDeclaration reports whether the function can be wrapped at all.
func (l *lockReader) checkDeclaration() bool {
	name, owner := l.function.Name(), Owner(l.function)
	constraint, isInterface := owner.Type().Underlying().(*types.Interface)
	switch {
	case name == "_" || owner.Name() == "_" || owner == l.function && (name == "init" || name == "main" && owner.Pkg().Name() == "main"):
		l.report.At(l.Pos, "nothing can call %s through a wrapper: move its work to another function, and put the directive there", Title(l.function))
	case isInterface && !constraint.IsMethodSet():
		l.report.At(l.Pos, "%s is a type constraint, which has no values to wrap: move %s to an interface of methods alone, and embed that", owner.Name(), name)
	case strings.Contains(l.signature.String(), types.Typ[types.Invalid].Name()):
		l.report.At(l.function.Pos(), "a type in the signature of %s is undefined or comes from C: fix the compile error, or use a Go type", name)
	default:
		return true
	}
	return false
}

// ReturnsError reports whether the last result of signature is an error.
func ReturnsError(signature *types.Signature) bool {
	results := signature.Results()
	return results.Len() > 0 && types.Identical(results.At(results.Len()-1).Type(), gotype.Error)
}

func (l *lockReader) checkResults() {
	name, results := l.function.Name(), l.signature.Results().Len()
	switch skip := l.Setting(directive.OnBusy); {
	case skip == nil && results == 0:
		l.report.At(l.function.Pos(), "%s cannot report a busy or lost lock: give it an error result, or add onbusy=skip if it is a scheduled job", name)
	case skip == nil && !ReturnsError(l.signature):
		l.report.At(l.function.Pos(), "%s cannot report a busy or lost lock: its last result must have type error", name)
	case skip != nil && (results > 1 || results == 1 && !ReturnsError(l.signature)):
		l.report.At(skip.Pos, "a skipped call has no result to return: make %s return only an error, or remove onbusy", name)
	case results == 0 && l.Is(directive.Tx, "true"):
		l.report.At(l.Setting(directive.Tx).Pos, "%s cannot ask for a rollback: give it an error result", name)
	}
}

func (l *lockReader) readFallback(name string) error {
	if !token.IsIdentifier(name) {
		return fmt.Errorf("write the name alone, as in fallback=%s", name[strings.LastIndex(name, ".")+1:])
	}
	pkg, kind := l.function.Pkg(), "function of this package"
	object, candidates := pkg.Scope().Lookup(name), pkg.Scope().Names()
	if receiver := l.signature.Recv(); receiver != nil {
		object, _, _ = types.LookupFieldOrMethod(receiver.Type(), true, pkg, name)
		kind, candidates = "method of "+Owner(l.function).Name(), nil
		for method := range types.NewMethodSet(receiver.Type()).Methods() {
			candidates = append(candidates, method.Obj().Name())
		}
	}
	fallback, ok := object.(*types.Func)
	switch {
	case !ok:
		if nearest, ok := spelling.Nearest(name, candidates); ok {
			return fmt.Errorf("%s is not a %s: did you mean %s?", name, kind, nearest)
		}
		return fmt.Errorf("%s is not a %s", name, kind)
	case fallback.Origin() == l.function:
		return errors.New("a function cannot be its own fallback: name another that is safe to run without the lock")
	case !types.Identical(fallback.Signature(), l.signature):
		return fmt.Errorf("%s must have the signature of %s: %s", name, l.function.Name(), types.TypeString(l.signature, types.RelativeTo(pkg)))
	}
	l.Fallback = fallback
	return nil
}

// checkFallbacks refuses a fallback with a directive, which would not apply.
func (r *reader) checkFallbacks() {
	for _, lock := range r.Locks {
		if lock == nil || lock.Fallback == nil {
			continue
		}
		_, annotated := r.Locks[lock.Fallback.Origin()]
		if annotated || r.Summary(Owner(lock.Fallback)).Policy(lock.Fallback.Name()) != nil {
			r.report.At(lock.Setting(directive.Fallback).TextPos, "fallback: %s has a directive, but a fallback runs without a lock: choose one that has no directive", lock.Fallback.Name())
		}
	}
}
