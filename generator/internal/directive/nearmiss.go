package directive

import (
	"fmt"
	"go/ast"
	"go/token"
	"regexp"
	"strings"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/generator/internal/finding"
)

// The patterns match a line of a comment after its // or /*. gofmt puts a space
// before whatever it does not take for a directive, so they allow for one.
var (
	optionName = `(?:` + strings.Join(names(), "|") + `)`
	lockWord   = `^[\s\p{Zs}]*[/*@+]?\s*(?:go:)?(?:lock|locks|lockgen|lcok|lokc|lok|loc)`

	// Group 1 is where the options begin.
	nearMisses = []*regexp.Regexp{
		regexp.MustCompile(`(?i)` + lockWord + `\s*[:：]+[\s\p{Zs}]*(` + optionName + `\s*[=＝])`),
		regexp.MustCompile(`(?i)` + lockWord + `[\s\p{Zs};.(_-]+(` + optionName + `=)`),
		regexp.MustCompile(`(?i)` + lockWord + `[:：](\w+=|direct\b)`),
		regexp.MustCompile(`(?i)` + lockWord + `[\s:：]+(defaults?\s+` + optionName + `=)`),
		regexp.MustCompile(`^lock:+\s*(\w+=|direct\b)`),
	}
	continuation = regexp.MustCompile(`^\s*(` + optionName + `=\S)`)
)

// isDirective reports whether a comment is a directive. "//lock: key=" is not, because
// gofmt rewrites it as ordinary text.
func isDirective(comment *ast.Comment) bool {
	rest, ok := strings.CutPrefix(comment.Text, Prefix)
	return ok && (strings.TrimSpace(rest) == "" || !strings.ContainsAny(rest[:1], " \t:"))
}

// reportNearMiss reports a comment that was meant as a directive and is not one.
// nextToDirective says that its group has a real directive, which the comment may be
// trying to continue.
func reportNearMiss(comment *ast.Comment, nextToDirective bool, report finding.Report) {
	if !nextToDirective && !strings.ContainsAny(comment.Text, "=＝:：") {
		return
	}
	lineComment := strings.HasPrefix(comment.Text, "//")
	body := comment.Text[2:]
	if !lineComment {
		body = strings.TrimSuffix(body, "*/")
	}
	for line := range strings.Lines(body) {
		options, found := intendedOptions(line, nextToDirective)
		if !found {
			continue
		}
		correct := Prefix + strings.TrimSpace(options)
		d := analysis.Diagnostic{Pos: comment.Pos(), Message: fmt.Sprintf("this is a comment, not a directive, and would do nothing: write %s", correct)}
		if lineComment {
			d.SuggestedFixes = finding.Replace("Make it a directive", comment.Pos(), comment.Pos()+token.Pos(len(comment.Text)), correct)
		}
		report(d)
		return
	}
}

// intendedOptions returns the options in a line that looks like a mistyped directive.
func intendedOptions(line string, nextToDirective bool) (string, bool) {
	for _, pattern := range nearMisses {
		if match := pattern.FindStringSubmatchIndex(line); match != nil {
			if strings.Contains(line[:match[2]], "(") { // as in @Lock(key="a")
				line = strings.TrimSuffix(strings.TrimSpace(line), ")")
			}
			return line[match[2]:], true
		}
	}
	if match := continuation.FindStringSubmatchIndex(line); match != nil && nextToDirective {
		return line[match[2]:], true
	}
	return "", false
}
