package lockhttp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
)

const (
	keyHeader = "Idempotency-Key"
	maxKeyLen = 255
)

// parseKey accepts the quoted string that the IETF draft asks for, and the bare text
// that most clients send. Both forms of one key are the same key.
func parseKey(values []string) (string, error) {
	if len(values) != 1 {
		return "", errors.New("this request needs one " + keyHeader + " header")
	}
	key := values[0]
	if strings.HasPrefix(key, `"`) {
		key, _ = strconv.Unquote(key) // which gives "" if it fails
	}
	if key == "" || len(key) > maxKeyLen || strings.ContainsFunc(key, func(c rune) bool { return c < ' ' || c > '~' }) {
		return "", fmt.Errorf("%s must be 1 to %d printable ASCII characters, in quotes or not", keyHeader, maxKeyLen)
	}
	return key, nil
}

// bufferBody returns a copy of r whose body can still be read, and what a repeat must
// have in common with that body.
func bufferBody(w http.ResponseWriter, r *http.Request, limit int64) (_ *http.Request, payload []byte, _ error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, cmp.Or[io.ReadCloser](r.Body, http.NoBody), limit))
	if err != nil {
		return nil, nil, err
	}
	// A client picks a new boundary each time that it encodes a multipart form.
	payload = body
	if _, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); parameters["boundary"] != "" {
		payload = bytes.ReplaceAll(body, []byte("--"+parameters["boundary"]), []byte("--"))
	}
	copied := *r
	copied.Body = io.NopCloser(bytes.NewReader(body))
	return &copied, payload, nil
}
