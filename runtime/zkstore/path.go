package zkstore

import (
	"fmt"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"
)

const (
	markerPrefix = "%client-" // starts a name that no key escapes to
	maxRootLen   = 1024       // keeps a batch below the server's limit on a request
)

// escape turns a key into one legal node name. What ZooKeeper allows in a name
// stays as it is, except for the % that introduces every other byte.
//
// A slash is escaped too: were "a/b" a child of "a", it would sit in a's queue.
func escape(key string) string {
	if key == "." || key == ".." {
		return strings.Repeat("%2E", len(key))
	}
	var name strings.Builder
	for key != "" {
		r, size := utf8.DecodeRuneInString(key)
		part := key[:size]
		if r == '%' || r == '/' || forbidden(r) {
			part = url.PathEscape(part)
		}
		name.WriteString(part)
		key = key[size:]
	}
	return name.String()
}

// unescape returns the key that escapes to name, if there is one.
func unescape(name string) (string, bool) {
	key, err := url.PathUnescape(name)
	return key, err == nil && escape(key) == name
}

// forbidden reports whether the server rejects r in a path. It checks UTF-16
// units and bans surrogates, hence everything above U+FFFF. An invalid byte
// decodes to U+FFFD, which is banned too.
func forbidden(r rune) bool {
	return r < 0x20 || 0x7f <= r && r <= 0x9f || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0
}

func checkRoot(root string) error {
	if len(root) > maxRootLen {
		return fmt.Errorf("the root is %d bytes long, and the limit is %d", len(root), maxRootLen)
	}
	clean := path.Clean(root)
	if !path.IsAbs(root) || root != clean && (root != clean+"/" || clean == "/") || strings.ContainsFunc(root, forbidden) {
		return fmt.Errorf(`root %q is not an absolute ZooKeeper path, such as "/locks"`, root)
	}
	return nil
}
