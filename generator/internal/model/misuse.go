package model

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
	"unicode"

	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/internal/gotype"
)

// The checks in this file refuse directives that would compile, but probably not do
// what their author wants. They are guesses, so //lock:direct turns each of them off.

const orWaive = ", or write //lock:direct REASON next to the directive if that is meant"

// checkStreams refuses a result that does its work after the lock has been released.
func (l *lockReader) checkStreams() {
	for v := range l.signature.Results().Variables() {
		if stream := find(v.Type(), searchDepth, (*types.Var).Exported, isStream); stream != nil {
			l.report.At(v.Pos(), "%s is used after %s has returned, when the key is free and the context cancelled: return the data itself or take a callback"+orWaive,
				describe(v.Type(), stream), l.function.Name())
		}
	}
}

// checkInputs refuses parameters and keys that would defeat the directive.
func (l *lockReader) checkInputs() {
	parameters := slices.Collect(l.signature.Params().Variables())
	for _, v := range parameters {
		l.checkParameter(v)
	}
	for _, s := range l.Settings {
		if s.Kind != directive.Keys && s.Kind != directive.RecordKey {
			continue
		}
		if err := l.Values[s.Name].CheckMeaning(parameters); err != nil {
			l.reportSetting(s, fmt.Errorf("%w; //lock:direct REASON next to the directive keeps the key as it is", err))
		}
	}
}

func (l *lockReader) checkParameter(v *types.Var) {
	contained := func(match func(types.Type) bool) types.Type {
		return find(v.Type(), searchDepth, func(field *types.Var) bool { return field.Exported() || field.Pkg() == l.function.Pkg() }, match)
	}
	response := contained(func(t types.Type) bool { return isResponseWriter(t) || givesResponse(t) })
	transaction := contained(isTransaction)
	// A *gorm.DB or sqlc's DBTX may or may not be a transaction, so go by the parameter's name.
	if v.Name() == "tx" && runsStatements(v.Type()) {
		transaction = v.Type()
	}
	switch idempotent := l.Has(directive.Idempotent); {
	case idempotent && response != nil:
		l.report.At(v.Pos(), "a repeat would write nothing to %s, and the client would get an empty response: use the middleware lockhttp.Idempotent, or move idempotent to a method that returns the result"+orWaive,
			describe(v.Type(), response))
	case idempotent && contained(isWriter) != nil:
		l.report.At(v.Pos(), "a repeat would write nothing to %s: move idempotent to a method that returns what is written"+orWaive, describe(v.Type(), contained(isWriter)))
	case l.Has(directive.OnBusy) && response != nil:
		l.report.At(v.Pos(), "a skipped call would write nothing to %s, and the client would get an empty response: use wait=0 and answer lock.ErrBusy, or the middleware lockhttp.Idempotent for repeats"+orWaive,
			describe(v.Type(), response))
	case transaction != nil:
		l.report.At(v.Pos(), "%s is committed after %s has returned, so the next caller would get the key and read the old data: move the directive to the function that begins and commits it, or use tx=true"+orWaive,
			describe(v.Type(), transaction), l.function.Name())
	}
}

// describe names the type part for a message, with the type whole if it was found inside
// that.
func describe(whole, part types.Type) string {
	if whole == part {
		return "the " + gotype.String(part)
	}
	return "the " + gotype.String(part) + " in " + gotype.String(whole)
}

// checkSpellings reports two keys whose prefixes differ only in case or punctuation. Their
// methods were probably meant to exclude each other, and do not.
func (r *reader) checkSpellings() {
	type spelling struct {
		prefix   string
		function *types.Func
	}
	first := map[string]spelling{}
	for _, function := range r.Annotated() {
		if r.Waived(function.Pos()) {
			continue
		}
		lock := r.Locks[function]
		for _, key := range policyOf(function, lock).Keys {
			prefix, whole := key.Prefix()
			letters := strings.ToLower(strings.Join(strings.FieldsFunc(prefix, isPunctuation), ""))
			kind := fmt.Sprint(letters, whole)
			switch other, seen := first[kind]; {
			case !seen:
				first[kind] = spelling{prefix, function}
			case letters != "" && other.prefix != prefix:
				r.report.At(lock.Setting(directive.Key).TextPos, "key: %q is spelled %q in %s (%s), so the two do not exclude each other: spell them the same way"+orWaive,
					prefix, other.prefix, Title(other.function), r.Line(other.function.Pos()))
			}
		}
	}
}

func isPunctuation(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
