// Package directive reads //lock: comments. It checks where they are, how they are
// spelled and which options go together. It needs no type information.
package directive

import "time"

// Kind says how an option's value is read and checked.
type Kind int

// The kinds of value.
const (
	Word      Kind = iota // one of the option's Words
	Label                 // a string, quoted or not
	Function              // the name of a method or a function
	Keys                  // a key or a list of keys
	RecordKey             // a key that begins with a constant
	Text                  // an expression that can be written as a string
	Duration              // 3s, or an expression of type time.Duration
	Count                 // an integer expression
	Failure               // a message or an error
	Context               // an expression of type context.Context
	Condition             // an expression of type bool
	Values                // any value, a list of values, or none
)

// Option describes one name=value of a directive.
type Option struct {
	Name    string
	Value   string // how the value is shown in help
	Default string
	Meaning string

	Kind  Kind
	Words []string // for a Word

	// For a Duration: whether 0 and -1 are allowed, as well as positive values.
	Zero, MinusOne bool

	Inherited bool // //lock:defaults may set it

	Needs    string            // an option without which this one does nothing
	Excludes map[string]string // options that contradict this one, and why
}

// The names of the options.
const (
	Key        = "key"
	Wait       = "wait"
	Lease      = "lease"
	Fail       = "fail"
	Mode       = "mode"
	Permits    = "permits"
	Reentrant  = "reentrant"
	Name       = "name"
	Ctx        = "ctx"
	OnBusy     = "onbusy"
	AtLeast    = "atleast"
	Fallback   = "fallback"
	Idempotent = "idempotent"
	Keep       = "keep"
	Same       = "same"
	OnUnknown  = "onunknown"
	OnError    = "onerror"
	Result     = "result"
	When       = "when"
	Ticket     = "ticket"
	Tx         = "tx"
)

// Options lists every option. Parsing, type checking and the command's help all read it,
// and a test checks docs/directives.md against it.
var Options = []Option{
	{
		Name: Key, Value: "EXPR", Kind: Keys,
		Meaning: "the key, or a list of keys that are taken all or none; required unless there is idempotent",
	},
	{
		Name: Wait, Value: "DURATION", Kind: Duration, Default: "5s", Zero: true, MinusOne: true, Inherited: true,
		Meaning: "how long to wait for the key; 0 tries once, -1 waits until the context ends",
	},
	{
		Name: Lease, Value: "DURATION", Kind: Duration, Default: "-1", MinusOne: true, Inherited: true,
		Meaning: "a fixed lease that is not renewed; -1 renews the lease for as long as the call runs",
	},
	{
		Name: Fail, Value: "EXPR", Kind: Failure, Default: `"system busy, try again later"`, Inherited: true,
		Meaning: "what a busy key returns: a message or an error",
	},
	{
		Name: Mode, Value: "write|read", Kind: Word, Words: []string{"write", "read"}, Default: "write", Needs: Key,
		Meaning: "read shares the key with other readers",
	},
	{
		Name: Permits, Value: "N", Kind: Count, Needs: Key,
		Meaning:  "at most this many calls hold the key at once, in all processes together",
		Excludes: map[string]string{Mode: "a permit is a mode of its own"},
	},
	{
		Name: Reentrant, Value: "true|false", Kind: Word, Words: []string{"true", "false"}, Default: "true", Needs: Key,
		Meaning: "false makes a nested call on a held key fail at once, as busy",
	},
	{
		Name: Name, Value: "LABEL", Kind: Label, Default: "Type.Method",
		Meaning: "the label in metrics, logs and traces",
	},
	{
		Name: Ctx, Value: "EXPR", Kind: Context,
		Meaning: "the context, if it is not the one context.Context or *http.Request parameter",
	},
	{
		Name: OnBusy, Value: "skip", Kind: Word, Words: []string{"skip"},
		Meaning: "try once, and return quietly if the key is busy",
		Excludes: map[string]string{
			Fail:       "a skipped call returns no error",
			Idempotent: "a skipped repeat would look like a success",
			Ticket:     "a skipped submission would look like a success",
		},
	},
	{
		Name: AtLeast, Value: "DURATION", Kind: Duration, Needs: Key,
		Meaning: "keep the key taken this long from the grant, though the call returns earlier",
	},
	{
		Name: Fallback, Value: "METHOD", Kind: Function,
		Meaning: "a method with the same signature that runs instead, unlocked, when the store is down",
		Excludes: map[string]string{
			Idempotent: "without the store, nothing says whether the call has run before",
			Ticket:     "without the store, the ticket cannot be spent",
		},
	},
	{
		Name: Idempotent, Value: "EXPR", Kind: RecordKey,
		Meaning: "the key of a record: a repeat gets the first result without running",
	},
	{
		Name: Keep, Value: "DURATION", Kind: Duration, Default: "24h", Needs: Idempotent, Inherited: true,
		Meaning: "how long a stored result or error lasts",
	},
	{
		Name: Same, Value: "EXPR|none", Kind: Values, Needs: Idempotent,
		Meaning: "the values that must be equal for a repeat to be the same request; without it, the keys and all arguments but the context",
	},
	{
		Name: OnUnknown, Value: "refuse|rerun", Kind: Word, Words: []string{"refuse", "rerun"}, Default: "refuse", Needs: Idempotent,
		Meaning: "rerun runs the body again after an attempt whose outcome is unknown",
	},
	{
		Name: OnError, Value: "replay|rerun", Kind: Word, Words: []string{"replay", "rerun"}, Default: "replay", Needs: Idempotent,
		Meaning: "rerun takes every ordinary error to say that nothing happened, and runs the body again",
	},
	{
		Name: Result, Value: "json|none", Kind: Word, Words: []string{"json", "none"}, Needs: Idempotent,
		Meaning: "store the results as JSON, or only that the call succeeded; without it, they must be plain data",
	},
	{
		Name: When, Value: "EXPR", Kind: Condition, Needs: Idempotent,
		Meaning: "keep a record only if this is true; the lock applies in any case",
	},
	{
		Name: Ticket, Value: "EXPR", Kind: Text,
		Meaning: "a one-time token from idempotency.Issue, spent when the body starts",
	},
	{
		Name: Tx, Value: "true|false", Kind: Word, Words: []string{"true", "false"}, Default: "false",
		Meaning: "true runs the body in a SQL transaction that ends before the unlock",
	},
}

// otherNames maps the option names of Java's lock annotations, and other likely guesses,
// to ours. They are only suggested, never accepted.
var otherNames = map[string]string{
	"keys": Key, "value": Key, "timeout": Wait, "waittime": Wait, "acquiretimeout": Wait,
	"leasetime": Lease, "expire": Lease, "ttl": Lease, "message": Fail, "msg": Fail, "error": Fail,
	"semaphore": Permits, "limit": Permits, "concurrency": Permits, "if": When, "condition": When, "context": Ctx, "type": Mode, "lockatleastfor": AtLeast, "transaction": Tx, "transactional": Tx,
}

func lookup(name string) *Option {
	for i := range Options {
		if Options[i].Name == name {
			return &Options[i]
		}
	}
	return nil
}

func names() []string {
	all := make([]string, len(Options))
	for i, option := range Options {
		all[i] = option.Name
	}
	return all
}

// DefaultDuration returns the default of a Duration option, or 0 if it has none.
func DefaultDuration(name string) time.Duration {
	text := lookup(name).Default
	if text == "-1" {
		return -1
	}
	d, _ := time.ParseDuration(text)
	return d
}
