package txscope

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
)

var errControl = errors.New("a statement cannot begin or end a transaction inside tx=true: " +
	"use BeginTx with the body's context, which sets a savepoint")

// A kind is what a statement does, as far as its text shows.
type kind int

const (
	writes kind = iota
	reads       // unless a function that it calls writes
	controls
)

var (
	changesRows  = regexp.MustCompile(`(?i)\b(insert|update|delete|merge)\b`)
	toSavepoint  = regexp.MustCompile(`(?i)^\s*(work\s|transaction\s)?\s*to\b`)
	compoundBody = regexp.MustCompile(`(?i)^\s*not\s+atomic\b`) // MariaDB's
)

func kindOf(text string) kind {
	switch word, rest := firstWord(text); word {
	case "SELECT", "SHOW", "SET", "SAVEPOINT", "RELEASE":
		return reads
	case "WITH":
		if !changesRows.MatchString(rest) {
			return reads
		}
	case "BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT":
		if !toSavepoint.MatchString(rest) && !compoundBody.MatchString(rest) {
			return controls
		}
	}
	return writes
}

// firstWord returns a statement's first keyword in upper case, and what follows it.
func firstWord(text string) (word, rest string) {
	for {
		text = strings.TrimLeft(text, " \t\r\n(")
		switch {
		case strings.HasPrefix(text, "--"):
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text, "*/")
		default:
			rest = strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' })
			return strings.ToUpper(text[:len(text)-len(rest)]), rest
		}
	}
}
