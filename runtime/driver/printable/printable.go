// Package printable shows keys and names, which may hold any bytes, in places
// that take only text: terminals, metric labels, span attributes and JSON.
package printable

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Format returns s itself if it reads as what it is, and else s as a quoted Go
// string. The result is valid UTF-8 without control characters, and different
// strings give different results.
func Format(s string) string {
	plain := s != "" && s[0] != '"' && s == strings.TrimSpace(s) &&
		utf8.ValidString(s) && !strings.ContainsFunc(s, unprintable)
	if plain {
		return s
	}
	return strconv.Quote(s)
}

// Parse undoes [Format]. Text that Format cannot have written stands for itself.
func Parse(text string) string {
	if s, err := strconv.Unquote(text); err == nil && Format(s) == text {
		return s
	}
	return text
}

func unprintable(r rune) bool { return !strconv.IsPrint(r) }

// Duration writes d to about three digits, which is all that a reader wants.
func Duration(d time.Duration) string {
	unit := time.Duration(1)
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	if d >= time.Minute {
		unit = time.Second
	}
	return d.Round(unit).String()
}
