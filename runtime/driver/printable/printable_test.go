//go:build go1.26

package printable_test

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/lockgen/lockgen/runtime/driver/printable"
)

func TestFormat(t *testing.T) {
	for s, want := range map[string]string{
		"order:1001":    "order:1001",
		"订单 7":          "订单 7",
		`a\b"c`:         `a\b"c`,
		"":              `""`,
		"trailing ":     `"trailing "`,
		`"quoted"`:      `"\"quoted\""`,
		"\x1b[2Jclear":  `"\x1b[2Jclear"`,
		"tab\tline\n":   `"tab\tline\n"`,
		"bad\xff":       `"bad\xff"`,
		"flip\u202eped": `"flip\u202eped"`,
	} {
		if got := printable.Format(s); got != want {
			t.Errorf("Format(%q) = %s, want %s", s, got, want)
		}
	}
}

func TestParseLeavesOtherTextAlone(t *testing.T) {
	for _, text := range []string{`"needless"`, `"open`, "`raw`", `'c'`, `a\n`} {
		if got := printable.Parse(text); got != text {
			t.Errorf("Parse(%s) = %q", text, got)
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	for _, s := range []string{"a", "", `"`, `"a\n"`, "\x00", "\xff\xfe", " a", "\u0085", "\ufffd"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		text := printable.Format(s)
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("Format(%q) = %q, which is not plain text", s, text)
		}
		if got := printable.Parse(text); got != s {
			t.Errorf("Parse(Format(%q)) = %q", s, got)
		}
	})
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0:                 "0s",
		123_456:           "123µs",
		1_234_567_890:     "1.23s",
		47_250_000_001:    "47.3s",
		61_234_567_890:    "1m1s",
		3_723_400_000_000: "1h2m3s",
	} {
		if got := printable.Duration(d); got != want {
			t.Errorf("Duration(%v) = %s, want %s", d, got, want)
		}
	}
}
