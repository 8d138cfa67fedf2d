package codec

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
)

// fingerprintVersion is the first byte of every fingerprint.
const fingerprintVersion = 1

// maxDescriptionLen limits the values that a record keeps for their Equal methods.
const maxDescriptionLen = 64 << 10

// A Request is the values that identify a call.
type Request struct {
	// Fingerprint is a hash of the values as they were when the Request was made.
	// Fields count by name, and zero fields not at all.
	Fingerprint []byte

	// HasEqualMethods says that values with another fingerprint may be the same
	// request, as the decimals 10.50 and 10.5 are. Only a description tells.
	HasEqualMethods bool

	codec     Codec
	values    []any
	hasTagged bool
}

// Request hashes the values that identify a request.
func (c Codec) Request(values []any) (Request, error) {
	r, e := Request{codec: c, values: values}, c.newEncoder(identify, maxArgumentsLen)
	defer e.recycle()
	fingerprint, err := r.hash(e)
	r.Fingerprint, r.HasEqualMethods, r.hasTagged = fingerprint, e.foundEqual, e.tagged > 0
	return r, err
}

func (r Request) hash(e *encoder) (_ []byte, err error) {
	defer recoverAs(&err)
	e.list(r.values)
	if e.err != nil {
		return nil, e.err
	}
	sum := sha256.Sum256(e.out)
	return slices.Concat([]byte{fingerprintVersion}, sum[:]), nil
}

// HasFingerprint reports whether fingerprint is r's, or was before some of r's
// fields were tagged lock:"-".
func (r Request) HasFingerprint(fingerprint []byte) bool {
	if same := bytes.Equal(fingerprint, r.Fingerprint); same || !r.hasTagged {
		return same
	}
	e := r.codec.newEncoder(identify, maxArgumentsLen)
	defer e.recycle()
	e.withTagged = true
	untagged, err := r.hash(e)
	return err == nil && bytes.Equal(fingerprint, untagged)
}

// Describe returns what [Request.Matches] needs: a node whose name is the
// fingerprint. Its children are the values that have an Equal or Cmp method, which cannot
// be compared by a hash, and its data is a hash of all the rest.
func (r Request) Describe() string {
	if r.HasEqualMethods {
		if description, err := r.describeWithValues(); err == nil {
			return description
		}
	}
	return string(appendNode(nil, kindList, string(r.Fingerprint), "", 0))
}

func (r Request) describeWithValues() (_ string, err error) {
	defer recoverAs(&err)
	rest, values, err := r.split()
	e := r.codec.newEncoder(store, maxDescriptionLen)
	defer e.recycle()
	e.fail(err)
	put(e, kindList, string(r.Fingerprint), rest, len(values))
	for _, v := range values {
		e.value("", v, shapeOf(v.Type()))
	}
	return string(e.out), e.err
}

// split returns the values that have an Equal or Cmp method, and a hash of the rest.
func (r Request) split() (rest []byte, values []reflect.Value, err error) {
	e := r.codec.newEncoder(identify, maxArgumentsLen)
	defer e.recycle()
	e.setAside = true
	rest, err = r.hash(e)
	return rest, e.aside, err
}

// hidesText reports whether v holds a string or bytes that printing v does not show.
// Such a value may be a password or a key, whose Equal method is there to compare in
// constant time. It is kept out of the record, and compared part by part.
func hidesText(v reflect.Value, s *shape, messages Messages) bool {
	if s.typ == reflect.TypeFor[net.IP]() {
		return false // it prints its bytes as numbers
	}
	e := Codec{Messages: messages}.newEncoder(identify, maxDescriptionLen)
	defer e.recycle()
	e.value("", v, s)
	nodes := reader{rest: string(e.out)}
	var texts []string
	for r := nodes; r.rest != ""; {
		n := r.next()
		if n.kind == kindText || n.kind == kindMessage {
			texts = append(texts, strings.ToLower(n.data))
		}
	}
	if e.err != nil || texts == nil {
		return e.err != nil
	}
	// A copy is printed, since the fields of v that are tagged lock:"-" may be in use.
	d, copied := decoder{reader: nodes, purpose: identify, messages: messages}, reflect.New(s.typ).Elem()
	if err := d.value(d.next(), copied, s); err != nil {
		return true
	}
	printed := strings.ToLower(show(copied))
	return slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(printed, text) })
}

// show prints v, by a String method on its pointer if it has one.
func show(v reflect.Value) string {
	if stringer, ok := v.Addr().Interface().(fmt.Stringer); ok {
		return fmt.Sprint(stringer)
	}
	return fmt.Sprint(v.Interface())
}

// Matches reports whether r is the request that was described.
func (r Request) Matches(description string) (matches bool) {
	d := decoder{reader: reader{rest: description}, purpose: store, messages: r.codec.Messages}
	described := d.next()
	if same := r.HasFingerprint([]byte(described.name)); same || described.children == 0 {
		return same
	}
	rest, values, err := r.split()
	if err != nil || string(rest) != described.data || len(values) != described.children {
		return false
	}
	defer recoverAs(&err) // a Cmp method may panic, for example on another currency
	for _, v := range values {
		s, first := shapeOf(v.Type()), reflect.New(v.Type()).Elem()
		err := d.value(d.next(), first, s)
		if err != nil || d.lost != nil || !s.equal(v, first) {
			return false
		}
	}
	return true
}
