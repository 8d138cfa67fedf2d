// Package finding is how the parts of the generator report problems in a user's
// source. A finding is a go/analysis diagnostic, so the same ones serve the
// command, go vet and editors.
package finding

import (
	"fmt"
	"go/token"

	"golang.org/x/tools/go/analysis"
)

// Report receives findings.
type Report func(analysis.Diagnostic)

// At reports a message at a position.
func (r Report) At(pos token.Pos, format string, args ...any) {
	r(analysis.Diagnostic{Pos: pos, Message: fmt.Sprintf(format, args...)})
}

// Replace returns the fix that puts text in place of the source from pos to end.
func Replace(title string, pos, end token.Pos, text string) []analysis.SuggestedFix {
	return []analysis.SuggestedFix{{Message: title, TextEdits: []analysis.TextEdit{{Pos: pos, End: end, NewText: []byte(text)}}}}
}

// Discard drops a finding.
func Discard(analysis.Diagnostic) {}
