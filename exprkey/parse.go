package exprkey

import (
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
)

// source is the text of an expression, for looking up the nodes that expr's parser
// returns.
//
// That parser reserves names that Go does not (in, not, count, date), and has no
// durations. So it is given a masked copy, in which every name and duration is replaced by
// as many x's. The real text of a node is then found by its position.
type source struct {
	text    string
	offsets []int // the byte offset of each rune: expr counts runes
}

func parse(text string) (*source, ast.Node, error) {
	if len(text) > MaxLength {
		return nil, nil, errorAt(0, "the expression is longer than %d bytes: move it into a function and call that", MaxLength)
	}
	s := &source{text: text}
	for offset := range text {
		s.offsets = append(s.offsets, offset)
	}
	masked, err := mask(text)
	if err != nil {
		return nil, nil, err
	}
	tree, err := parser.Parse(masked)
	if err != nil {
		return nil, nil, s.syntaxError(err)
	}
	return s, tree.Node, nil
}

// mask returns the copy of text that expr's parser gets. See [source].
func mask(text string) (string, error) {
	var masked strings.Builder
	depth := 0
	for t := range scan(text) {
		rest := text[t.offset+len(t.text):]
		if err := refuseToken(t, rest); err != nil {
			return "", err
		}
		switch t.text {
		case "(", "[":
			depth++
			if depth > MaxDepth {
				return "", errorAt(t.offset, "the expression nests more than %d brackets: move it into a function and call that", MaxDepth)
			}
		case ")", "]":
			depth--
		}
		if t.kind == tokenWord && t.text != "map" || isDuration(t) {
			masked.WriteString(strings.Repeat("x", utf8.RuneCountInString(t.text)))
		} else {
			masked.WriteString(t.text)
		}
	}
	return masked.String(), nil
}

func isDuration(t lexeme) bool {
	_, err := time.ParseDuration(t.text)
	return t.kind == tokenNumber && t.text != "0" && err == nil
}

// refuseToken reports syntax from other languages, and characters from word processors.
// expr's parser would accept these, or give an unhelpful message. rest is the text after
// t.
func refuseToken(t lexeme, rest string) error {
	if t.kind == tokenString && len(t.text) > 1 && t.text[0] == '`' && strings.HasPrefix(rest, "`") {
		return errorAt(t.offset, "two strings have no operator between them: join them with +")
	}
	if t.kind != tokenSymbol {
		return nil
	}
	following, _ := utf8.DecodeRuneInString(rest)
	switch {
	case strings.ContainsAny(t.text, "“”‘’„«»＂"):
		return errorAt(t.offset, `%s is a curly quote: write a straight one, "`, t.text)
	case t.text == "/" && (following == '/' || following == '*'):
		return errorAt(t.offset, "a comment is not allowed inside a directive: put it on a line of its own")
	case (t.text == "#" || t.text == "$") && inWord(following):
		name := rest[:span(rest, inWord)]
		return errorAt(t.offset, "drop the %s: write %s", t.text, name)
	case t.text == "{" || t.text == "}":
		return errorAt(t.offset, `braces have no meaning here: join text with +, as in "order:"+id, and call a function to build a value`)
	case t.text == "?" && (following == '.' || following == '?' || following == ':'):
		return errorAt(t.offset, "?%c is not supported: write the condition out, as in p != nil ? p.ID : \"none\"", following)
	case t.text == "$":
		return errorAt(t.offset, "unexpected $")
	}
	return nil
}

func (s *source) syntaxError(err error) error {
	var located *file.Error
	if !errors.As(err, &located) {
		return errorAt(0, "%v", err)
	}
	offset := s.offset(located.From)
	switch {
	case strings.HasPrefix(located.Message, "unexpected token EOF"):
		return errorAt(len(s.text), "the expression ends too early: an operand or a closing bracket is missing")
	case strings.HasPrefix(located.Message, "literal not terminated"):
		return errorAt(s.lastString(), "the string has no closing quote")
	case strings.HasPrefix(located.Message, "bad number syntax"):
		return errorAt(s.tokenAt(offset).offset, "%s is neither a number nor a duration: the units are ns, us, ms, s, m and h", s.tokenAt(offset).text)
	case strings.HasPrefix(located.Message, "unexpected token"):
		return unexpected(s.tokenAt(offset))
	}
	return errorAt(offset, "%s", located.Message)
}

func unexpected(t lexeme) error {
	if operator, ok := map[string]string{"and": "&&", "or": "||", "not": "!", "=": "=="}[t.text]; ok {
		return errorAt(t.offset, "unexpected %s: write %s", t.text, operator)
	}
	switch {
	case t.text == ":":
		return errorAt(t.offset, `unexpected ":": text needs quotes, as in "order:"+id`)
	case t.text == "," || t.text == ";":
		return errorAt(t.offset, "unexpected %q: options are separated by spaces, and a list is written [a, b]", t.text)
	case t.kind == tokenSymbol:
		return errorAt(t.offset, "unexpected %q", t.text)
	}
	return errorAt(t.offset, "unexpected %s: join the parts of a value with +, and write an option as name=value", t.text)
}

func (s *source) offset(runes int) int {
	if runes < 0 || runes >= len(s.offsets) {
		return len(s.text)
	}
	return s.offsets[runes]
}

func (s *source) tokenAt(offset int) lexeme {
	var last lexeme
	for last = range scan(s.text) {
		if offset < last.offset+len(last.text) {
			break
		}
	}
	return last
}

func (s *source) lastString() int {
	offset := 0
	for t := range scan(s.text) {
		if t.kind == tokenString {
			offset = t.offset
		}
	}
	return offset
}

// at returns the offset of the node's own token: its name or its operator.
func (s *source) at(node ast.Node) int { return s.offset(node.Location().From) }

// spelling returns the unmasked text of the node's own token.
func (s *source) spelling(node ast.Node) string {
	return s.text[s.at(node):s.offset(node.Location().To)]
}

// parenthesis returns the offset after the innermost bracket that encloses the
// node's own token. It returns 0 if there is none, or it is that of a list or a map.
func (s *source) parenthesis(node ast.Node) int {
	open := []int{0}
	for t := range scan(s.text[:s.at(node)]) {
		switch {
		case t.text == "[", t.text == "(" && strings.HasSuffix(s.text[:t.offset], "map"):
			open = append(open, 0)
		case t.text == "(":
			open = append(open, t.offset+1)
		case t.text == ")", t.text == "]":
			open = open[:max(len(open)-1, 1)]
		}
	}
	return open[len(open)-1]
}
