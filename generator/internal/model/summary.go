package model

import (
	"go/types"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
)

// Summary is what other packages need to know of a wrapper. It is plain data,
// so that go vet can carry it between packages as a fact.
type Summary struct {
	Pointer  bool
	Policies []Policy
}

// Policy is what a wrapper does around one method: which keys it takes, and how.
type Policy struct {
	Method      string
	Constraint  string
	Keys        []exprkey.Term
	Mode        Mode
	Carrier     int    // the position of the context or the request, or -1
	NoContext   bool   // no context reaches the wrapper, by a parameter or by ctx=
	Waits       bool   // a busy key makes it wait
	Tx          bool   // it opens a transaction
	ExtraOption string // an option that does more than take the keys, such as idempotent, or ""
}

// Mode is how a method holds its keys. It mirrors lock.Mode.
type Mode int

// The modes, from the strongest to the weakest. A key can be re-entered in the mode in which it is held, or a weaker one.
const (
	WriteMode Mode = iota
	PermitMode
	ReadMode
)

// Covers reports whether a key held in mode m can be re-entered in the wanted mode.
func (m Mode) Covers(wanted Mode) bool { return m <= wanted }

// Blocks reports whether holders in mode m can keep a call in the wanted mode waiting.
// Readers count against the number of permits.
func (m Mode) Blocks(wanted Mode) bool { return m == WriteMode || wanted != ReadMode }

// UsesParameter reports whether a key is made from the parameter at a position, or from the receiver.
func (p *Policy) UsesParameter(position int) bool {
	return slices.ContainsFunc(p.Keys, func(key exprkey.Term) bool { return key.Contains(exprkey.VariableTerm(position)) })
}

// AFact marks Summary as an analysis.Fact.
func (*Summary) AFact() {}

func (s *Summary) String() string {
	names := make([]string, len(s.Policies))
	for i, policy := range s.Policies {
		names[i] = policy.Method
	}
	return "locks " + strings.Join(names, ", ")
}

// Policy returns the policy of the named method, or nil. s may be nil.
func (s *Summary) Policy(method string) *Policy {
	if s == nil {
		return nil
	}
	if i := slices.IndexFunc(s.Policies, func(p Policy) bool { return p.Method == method }); i >= 0 {
		return &s.Policies[i]
	}
	return nil
}

// Summary returns the summary of the wrapper of a type or a function of any
// package, or nil if it has none.
func (p *Package) Summary(object types.Object) *Summary {
	switch {
	case object == nil || object.Pkg() == nil:
		return nil
	case object.Pkg() != p.Types:
		return p.Imported(object)
	case p.wrappers[object] == nil:
		return nil
	}
	return p.wrappers[object].summary
}

func (w *Wrapper) summarize() {
	w.summary = &Summary{Pointer: w.Pointer}
	for _, method := range w.Methods {
		method.Policy.Constraint = method.Constraint
		w.summary.Policies = append(w.summary.Policies, method.Policy)
	}
}

// Position returns the index of v among the parameters of signature. For any other
// variable it returns [exprkey.ReceiverPosition], which is negative.
func Position(signature *types.Signature, v *types.Var) int {
	if i := slices.Index(slices.Collect(signature.Params().Variables()), v); i >= 0 {
		return i
	}
	return exprkey.ReceiverPosition
}

func policyOf(function *types.Func, l *Lock) Policy {
	signature := function.Signature()
	policy := Policy{
		Method:    function.Name(),
		Carrier:   Position(signature, l.Carrier),
		NoContext: l.Context == nil,
		Waits:     !l.Has(directive.OnBusy),
		Tx:        l.Is(directive.Tx, "true"),
	}
	switch {
	case l.Is(directive.Mode, "read"):
		policy.Mode = ReadMode
	case l.Has(directive.Permits):
		policy.Mode = PermitMode
	}
	if key := l.Values[directive.Key]; key != nil {
		policy.Keys = key.Keys(func(v *types.Var) int { return Position(signature, v) })
	}
	if wait := l.Values[directive.Wait]; wait != nil {
		d, known := wait.Duration()
		policy.Waits = policy.Waits && known && d != 0
	}
	for _, option := range []string{directive.AtLeast, directive.Ticket, directive.Idempotent} {
		if l.Has(option) {
			policy.ExtraOption = option
		}
	}
	if l.Is(directive.Reentrant, "false") {
		policy.ExtraOption = "reentrant=false"
	}
	return policy
}

// through returns the policy for a struct that embeds the method's type in field. A key
// that reads the receiver then reads that field.
func (p Policy) through(field *types.Var) Policy {
	keys := make([]exprkey.Term, len(p.Keys))
	for i, key := range p.Keys {
		keys[i] = key.Substitute(func(position int) exprkey.Term {
			if position == exprkey.ReceiverPosition && field != nil {
				return exprkey.VariableTerm(position).Select(field.Name())
			}
			return exprkey.VariableTerm(position)
		})
	}
	p.Keys = keys
	return p
}
