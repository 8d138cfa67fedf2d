//go:build go1.26

package zkstore

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEscape(t *testing.T) {
	for key, want := range map[string]string{
		"order:1001": "order:1001",
		"订单 {7}.a":   "订单 {7}.a",
		"a/b":        "a%2Fb",
		"50%":        "50%25",
		".":          "%2E",
		"..":         "%2E%2E",
		"...":        "...",
		"\x00\xff":   "%00%FF",
		"😀":          "%F0%9F%98%80",
	} {
		if got := escape(key); got != want {
			t.Errorf("escape(%q) = %q, want %q", key, got, want)
		}
	}
	for _, name := range []string{markerPrefix + "X", "50%", "%41", "a%2fb"} {
		if key, ok := unescape(name); ok {
			t.Errorf("the name %q passes for the key %q", name, key)
		}
	}
}

func TestEscapeIsReversibleAndLegal(t *testing.T) {
	pieces := rapid.OneOf(rapid.StringN(1, 2, -1), rapid.SampledFrom([]string{"%", "2F", "25", "/", ".", "\xe8", "\xae", "\xa2"}))
	for seed := range 2000 {
		key := strings.Join(rapid.SliceOfN(pieces, 1, 6).Example(seed), "")
		name := escape(key)
		if back, ok := unescape(name); !ok || back != key {
			t.Fatalf("%q escapes to %q and comes back as %q", key, name, back)
		}
		if strings.Contains(name, "/") || checkRoot("/"+name) != nil {
			t.Fatalf("%q escapes to the illegal %q", key, name)
		}
	}
}
