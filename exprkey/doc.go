// Package exprkey compiles the expressions in //lock: directives to plain Go.
//
// [Check] parses an expression with expr-lang's parser and types it with
// go/types. A [Writer] then turns it into a Go expression, preceded by the
// statements that catch a nil, a missing entry, an index out of range or a
// division by zero. Nothing is interpreted at run time.
//
// The language is described in docs/keys.md.
package exprkey

import "fmt"

// Limits on one expression. They bound the time that checking a comment can take.
const (
	MaxLength = 1024 // bytes
	MaxDepth  = 32   // brackets within brackets
)

// Error is a mistake in an expression.
type Error struct {
	Offset  int // in bytes, from the start of the expression
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorAt(offset int, format string, args ...any) *Error {
	return &Error{Offset: offset, Message: fmt.Sprintf(format, args...)}
}
