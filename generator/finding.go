package generator

import (
	"cmp"
	"go/token"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/generator/internal/check"
)

// Finding is a problem in the user's source.
type Finding struct {
	Position token.Position
	Message  string // what is wrong, and the fix
	Diff     string // for stale output: what generating would change
}

// String returns "file:line:column: message", and the diff if there is one.
// Control characters from the source are escaped.
func (f Finding) String() string {
	text := escape(f.Position.String()+": "+f.Message, "")
	if f.Diff != "" {
		text += "\n" + escape(strings.TrimSuffix(f.Diff, "\n"), "\n\t")
	}
	return text
}

func escape(text, allowed string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || strings.ContainsRune(allowed, r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

func (r *run) report(d analysis.Diagnostic) {
	list := &r.findings
	if d.Category == check.Wiring {
		list = &r.wiring
	}
	*list = append(*list, Finding{Position: r.fset.Position(d.Pos), Message: d.Message})
}

func (r *run) reportFile(path, message, diff string) {
	r.findings = append(r.findings, Finding{Position: token.Position{Filename: path, Line: 1, Column: 1}, Message: message, Diff: diff})
}

// sortedFindings returns the findings in source order, without duplicates. Duplicates
// arise because a file is read once for each platform that needs it.
func (r *run) sortedFindings() []Finding {
	all := slices.Concat(r.findings, r.wiring)
	slices.SortFunc(all, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.Position.Filename, b.Position.Filename),
			cmp.Compare(a.Position.Line, b.Position.Line),
			cmp.Compare(a.Position.Column, b.Position.Column),
			cmp.Compare(a.Message, b.Message),
		)
	})
	return slices.Compact(all)
}
