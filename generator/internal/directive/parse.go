package directive

import (
	"fmt"
	"go/ast"
	"go/token"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/internal/spelling"
)

// Prefix begins every directive.
const Prefix = "//lock:"

// Directive is all the //lock: lines above one function, taken together.
type Directive struct {
	Pos      token.Pos
	Settings []Setting
	Invalid  bool // an error in it has been reported
}

// Setting is one name=value.
type Setting struct {
	*Option
	Text    string // the value; a Word or a Label is unquoted
	Source  string // the value as it is written
	Pos     token.Pos
	TextPos token.Pos
}

// Setting returns the setting of the named option, or nil.
func (d *Directive) Setting(name string) *Setting {
	for i := range d.Settings {
		if d.Settings[i].Name == name {
			return &d.Settings[i]
		}
	}
	return nil
}

// Has reports whether the option is set.
func (d *Directive) Has(name string) bool { return d.Setting(name) != nil }

// Is reports whether the option is set to the word.
func (d *Directive) Is(name, word string) bool { return d.Has(name) && d.Setting(name).Text == word }

// String returns the settings on one line.
func (d *Directive) String() string {
	settings := make([]string, len(d.Settings))
	for i, s := range d.Settings {
		settings[i] = s.Name + "=" + s.Source
	}
	return strings.Join(settings, " ")
}

type parser struct {
	*Directive
	report finding.Report
	// unreadable is set when an option could not be read. Missing options are then
	// not reported, since the unreadable one may be what is missing.
	unreadable bool
}

// parse reads the options that follow prefix in each line, and then calls check.
func parse(lines []*ast.Comment, prefix string, check func(*parser), report finding.Report) *Directive {
	p := &parser{Directive: &Directive{Pos: lines[0].Pos()}}
	p.report = func(d analysis.Diagnostic) {
		p.Invalid = true
		report(d)
	}
	for _, line := range lines {
		p.line(line, strings.TrimLeftFunc(line.Text[len(prefix):], unicode.IsSpace))
	}
	check(p)
	return p.Directive
}

// line reads the options in rest, which is the text of comment after its prefix.
func (p *parser) line(comment *ast.Comment, rest string) {
	pos := func() token.Pos { return comment.Pos() + token.Pos(len(comment.Text)-len(rest)) }
	skip := func(n int) { rest = strings.TrimLeftFunc(rest[n:], unicode.IsSpace) }
	for first := true; first || rest != ""; first = false {
		s := Setting{Pos: pos()}
		name := rest[:indexFunc(rest, func(r rune) bool { return r == '=' || unicode.IsSpace(r) })]
		skip(len(name))
		if !strings.HasPrefix(rest, "=") || name == "" {
			p.noValue(name, s.Pos)
			return
		}
		skip(1)
		s.Option, s.TextPos = lookup(name), pos()
		// In "wait= lease=1s", the value of wait is not "lease=1s".
		s.Source = rest[:max(exprkey.End(" "+rest)-1, 0)]
		skip(len(s.Source))
		p.add(name, s)
	}
}

// indexFunc is like strings.IndexFunc, but returns len(s) if nothing matches.
func indexFunc(s string, f func(rune) bool) int {
	if i := strings.IndexFunc(s, f); i >= 0 {
		return i
	}
	return len(s)
}

func (p *parser) noValue(name string, pos token.Pos) {
	p.unreadable = true
	if option := lookup(name); option != nil {
		p.report.At(pos, "%s needs a value: write %[1]s=%s", name, option.Value)
		return
	}
	p.report.At(pos, `expected an option, as in //lock:key="order:"+id; lockgen -h lists them`)
}

func (p *parser) add(name string, s Setting) {
	switch {
	case s.Option == nil:
		p.unknown(name, s.Pos)
	case p.Has(name):
		p.report.At(s.Pos, "%s is set twice: keep one%s", name, map[string]string{Key: ", or write key=[a, b] to take both"}[name])
	case s.Source == "":
		p.noValue(name, s.Pos)
	default:
		s.Text = s.Source
		valid := p.readPlainValue(&s)
		if !valid {
			p.unreadable = true
			return
		}
		p.Settings = append(p.Settings, s)
	}
}

func (p *parser) unknown(name string, pos token.Pos) {
	p.unreadable = true
	meant, ok := otherNames[strings.ToLower(name)]
	if !ok {
		meant, ok = spelling.Nearest(name, names())
	}
	if !ok {
		p.report.At(pos, "unknown option %q: the options are %s", name, strings.Join(names(), ", "))
		return
	}
	p.report(analysis.Diagnostic{
		Pos:            pos,
		Message:        fmt.Sprintf("unknown option %q: did you mean %s?", name, meant),
		SuggestedFixes: finding.Replace("Write "+meant, pos, pos+token.Pos(len(name)), meant),
	})
}

// readPlainValue checks the values that are not expressions.
func (p *parser) readPlainValue(s *Setting) bool {
	if s.Kind != Word && s.Kind != Label && s.Kind != Function {
		return true
	}
	text, err := strconv.Unquote(s.Source)
	if err == nil {
		s.Text = text
	} else if i := strings.IndexFunc(s.Text, endsBareWord); i >= 0 {
		p.report.At(s.TextPos+token.Pos(i), "unexpected %q after %s=%s: the value is one word or a string in straight quotes, and a comment needs a line of its own", s.Text[i:], s.Name, s.Text[:i])
		return false
	}
	switch {
	case s.Kind == Label && (s.Text == "" || !utf8.ValidString(s.Text)):
		p.report.At(s.TextPos, "%s must be valid UTF-8 and not empty", s.Name)
	case s.Kind == Word && !slices.Contains(s.Words, s.Text):
		p.report.At(s.TextPos, "%s cannot be %q: write %[1]s=%[3]s", s.Name, s.Text, strings.Join(s.Words, " or "+s.Name+"="))
	default:
		return true
	}
	return false
}

func endsBareWord(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:", r)
}

// checkCombination reports options that are missing, or that contradict each other.
func (p *parser) checkCombination() {
	if !p.unreadable && !p.Has(Key) && !p.Has(Idempotent) {
		p.report.At(p.Pos, `the directive has no key: add one, as in key="order:"+id`)
		return
	}
	for _, s := range p.Settings {
		if !p.unreadable && s.Needs != "" && !p.Has(s.Needs) {
			p.report.At(s.Pos, "%s does nothing without %s: add %[2]s= or remove %[1]s", s.Name, s.Needs)
		}
		for _, other := range slices.Sorted(maps.Keys(s.Excludes)) {
			if p.Has(other) {
				p.report.At(s.Pos, "%s cannot be used with %s, because %s: remove one", s.Name, other, s.Excludes[other])
			}
		}
	}
	if wait := p.Setting(Wait); wait != nil && p.Has(OnBusy) && wait.Text != "0" && wait.Text != "0s" {
		p.report.At(wait.Pos, "onbusy=skip tries once and never waits: remove wait")
	}
}
