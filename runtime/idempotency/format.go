package idempotency

import (
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/id"
)

// This file defines the bytes of a record's Result. During a deploy, processes of the first
// release read them too. Such a process refuses a state or a tag that it does not
// know, so a record takes a newer form only if the older one would mislead it.

// The first byte of a record's Result says what follows.
const (
	tagPending  = 'p' // while processing or unknown: see pending
	tagOutcome  = 'r' // the results, and any error, from the codec
	tagNoResult = 'n' // why the outcome was not kept
	tagDone     = 'o' // nothing: the call has result=none, or an operator resolved it
	tagIdentity = 'x' // an identity led by its length, and then one of the above
)

var errUnreadable = errors.New("the record was written in a format that this version cannot read")

// A payload is a record's Result, taken apart.
type payload struct {
	tag     byte
	content []byte
	identity
}

// An identity is what tells a request from others beyond the record's Name and
// Fingerprint. For most requests it is empty.
type identity struct {
	keys    string // a hash of the lock's keys
	before  string // the request's description, if it has values with Equal methods
	changed string // its description after the body, if the body changed it
}

func (p payload) encode() []byte {
	if p.identity == (identity{}) {
		return append(append(make([]byte, 0, 1+len(p.content)), p.tag), p.content...)
	}
	fields := appendField(appendField(appendField(nil, p.keys), p.before), p.changed)
	if p.tag == tagOutcome && p.keys == "" {
		// The first release ignores an annotation. That is safe: it only takes fewer calls for repeats.
		return append([]byte{p.tag}, codec.Annotate(p.content, string(fields))...)
	}
	return append(append(appendField([]byte{tagIdentity}, string(fields)), p.tag), p.content...)
}

// parsePayload gives a tag of zero for bytes that it cannot read.
func parsePayload(result []byte) (p payload) {
	var fields string
	if len(result) > 0 && result[0] == tagIdentity {
		fields, result = cutField(result[1:])
	}
	if len(result) == 0 {
		return p
	}
	p.tag, p.content = result[0], result[1:]
	if p.tag == tagOutcome && fields == "" {
		fields = codec.Annotation(p.content)
	}
	rest := []byte(fields)
	for _, field := range [...]*string{&p.keys, &p.before, &p.changed} {
		*field, rest = cutField(rest)
	}
	return p
}

func appendField(b []byte, field string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

func cutField(b []byte) (field string, rest []byte) {
	n, size := binary.Uvarint(b)
	if size <= 0 || n > uint64(len(b)-size) {
		return "", nil
	}
	return string(b[size:][:n]), b[size:][n:]
}

// pending is what a record holds until its outcome is known.
type pending struct {
	keep time.Duration // for an operator, who does not have the directive

	// attemptKey is a lock key that the attempt holds until it is over. It is empty
	// once the attempt itself has said that it is.
	attemptKey string
}

func (p pending) payload() payload {
	content := make([]byte, 0, binary.MaxVarintLen64+len(p.attemptKey))
	return payload{tag: tagPending, content: append(binary.AppendVarint(content, int64(p.keep)), p.attemptKey...)}
}

func parsePending(result []byte) (_ pending, ok bool) {
	p := parsePayload(result)
	keep, size := binary.Varint(p.content)
	if p.tag != tagPending || size <= 0 {
		return pending{}, false
	}
	return pending{time.Duration(keep), string(p.content[size:])}, true
}

// newAttemptID returns an id that also tells the attempt's lease. A pending record
// has no other room for it that leaves the record readable to the first release.
func newAttemptID(lease time.Duration) string {
	var buffer [64]byte
	b := append(id.Append(buffer[:0]), '-')
	return string(append(strconv.AppendInt(b, lease.Milliseconds(), 10), "ms"...))
}

// leaseOf returns the lease in an attempt's id. An id of the first release has none, and gets the default.
func leaseOf(attemptID string) time.Duration {
	_, suffix, _ := strings.Cut(attemptID, "-")
	if lease, err := time.ParseDuration(suffix); err == nil {
		return lease
	}
	return 30 * time.Second
}
