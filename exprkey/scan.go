package exprkey

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	tokenSpace  tokenKind = iota
	tokenWord             // a name
	tokenNumber           // a number, or a duration such as 1m30s
	tokenString           // with its quotes; it runs to the end if it is not closed
	tokenSymbol           // any other single character
)

type lexeme struct {
	kind   tokenKind
	offset int
	text   string
}

// scan cuts src into tokens. Unlike expr's lexer it never fails, knows
// durations, and has no keywords.
func scan(src string) iter.Seq[lexeme] {
	return func(yield func(lexeme) bool) {
		for offset := 0; offset < len(src); {
			kind, size := next(src[offset:])
			if !yield(lexeme{kind, offset, src[offset : offset+size]}) {
				return
			}
			offset += size
		}
	}
}

func next(src string) (tokenKind, int) {
	first, size := utf8.DecodeRuneInString(src)
	switch {
	case unicode.IsSpace(first):
		return tokenSpace, span(src, unicode.IsSpace)
	case '0' <= first && first <= '9':
		return tokenNumber, span(src, func(r rune) bool { return r == '.' || inWord(r) })
	case inWord(first):
		return tokenWord, span(src, inWord)
	case strings.ContainsRune("\"'`", first):
		return tokenString, quoted(src)
	}
	return tokenSymbol, size
}

func inWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func span(src string, in func(rune) bool) int {
	return len(src) - len(strings.TrimLeftFunc(src, in))
}

func quoted(src string) int {
	for i := 1; i < len(src); i++ {
		switch {
		case src[i] == src[0]:
			return i + 1
		case src[i] == '\\' && src[0] != '`':
			i++
		}
	}
	return len(src)
}

// End returns the length of the expression at the start of src. The expression ends at the
// space before the next "name=" outside a string, or at the end of src.
func End(src string) int {
	for t := range scan(src) {
		if t.kind == tokenSpace && startsOption(src[t.offset+len(t.text):]) {
			return t.offset
		}
	}
	return len(strings.TrimRightFunc(src, unicode.IsSpace))
}

func startsOption(src string) bool {
	// A hyphen counts, so that on-busy= is reported as a misspelt option.
	name := span(src, func(r rune) bool { return r == '-' || inWord(r) })
	rest := strings.TrimLeftFunc(src[name:], unicode.IsSpace)
	return name > 0 && strings.HasPrefix(rest, "=") && !strings.HasPrefix(rest, "==")
}
