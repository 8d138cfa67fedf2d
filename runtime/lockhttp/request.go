package lockhttp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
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
	copied := *r
	copied.Body = io.NopCloser(bytes.NewReader(body))
	switch _, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case len(r.PostForm) > 0 || r.MultipartForm != nil && len(r.MultipartForm.File) > 0:
		payload, err = hashForm(r, body)
	case len(body) == 0 && r.ContentLength > 0:
		err = errBodyUsedUp
	case parameters["boundary"] != "":
		// A client picks a new boundary each time that it encodes a multipart form.
		payload = bytes.ReplaceAll(body, []byte("--"+parameters["boundary"]), []byte("--"))
	default:
		payload = body
	}
	return &copied, payload, err
}

var errBodyUsedUp = errors.New("the server read the body before it checked " + keyHeader + ", so a repeat cannot be recognized")

// hashForm hashes a body that earlier middleware, such as a CSRF check, has parsed.
// unread is what is left of that body.
func hashForm(r *http.Request, unread []byte) ([]byte, error) {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", r.PostForm) // fmt sorts a map
	if r.MultipartForm == nil {
		hash.Write(unread)
		return hash.Sum(nil), nil
	}
	for _, field := range slices.Sorted(maps.Keys(r.MultipartForm.File)) {
		for _, header := range r.MultipartForm.File[field] {
			fmt.Fprintf(hash, "%q %q %d:", field, header.Filename, header.Size)
			file, err := header.Open()
			if err != nil {
				return nil, err
			}
			_, err = io.Copy(hash, file)
			if err := errors.Join(err, file.Close()); err != nil {
				return nil, err
			}
		}
	}
	return hash.Sum(nil), nil
}
