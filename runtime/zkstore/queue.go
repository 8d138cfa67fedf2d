package zkstore

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A node is the name of one claim in a key's queue: _c_<uuid>-lock-<sequence>
// for a writer, as in Curator, and _c_<uuid>-read-lock-<sequence> for a reader.
// Curator orders nodes by what follows "lock-", so its mutex waits for all.
//
// One of n permits is _c_<uuid>-permit-<n>-read-lock-<sequence>. So a listing alone says
// who may hold the key, and a client that knows no permits takes the node for a reader.
type node string

const (
	writeMark     = "-lock-"
	readMark      = "-read" + writeMark
	permitMark    = "-permit-"
	firstSequence = "0000000000"
)

// newNodePrefix returns a name that lacks only its sequence number. By its UUID
// a claim finds its node after a lost reply.
func newNodePrefix(r *driver.Request) string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	mark := writeMark
	switch r.Mode {
	case driver.Read:
		mark = readMark
	case driver.Permit:
		mark = permitMark + strconv.Itoa(r.Permits) + readMark
	}
	return fmt.Sprintf("_c_%x-%x-%x-%x-%x%s", id[:4], id[4:6], id[6:8], id[8:10], id[10:], mark)
}

// claimName allows a negative number, which a server gives out when its counter overflows.
var claimName = regexp.MustCompile(`lock--?[0-9]{10}$`)

func (n node) prefix() string    { return string(n[:len(n)-len(firstSequence)]) }
func (n node) sequence() string  { return string(n[len(n)-len(firstSequence):]) }
func (n node) isNegative() bool  { return strings.HasSuffix(n.prefix(), "--") }
func (n node) mode() driver.Mode { return n.request().Mode }

// request returns the mode and the number of permits that the name stands for.
func (n node) request() driver.Request {
	rest, shares := strings.CutSuffix(n.prefix(), readMark)
	if !shares {
		return driver.Request{Mode: driver.Write}
	}
	_, number, isPermit := strings.Cut(rest, permitMark)
	if !isPermit {
		return driver.Request{Mode: driver.Read}
	}
	permits, _ := strconv.Atoi(number) // without a number, the claim waits until it is first
	return driver.Request{Mode: driver.Permit, Permits: permits}
}

// A queue is the claims on a key, oldest first.
type queue []node

// newQueue sorts the children of a key's node. It also returns one that is no claim, if any.
func newQueue(children []string) (q queue, foreign string) {
	for _, child := range children {
		if claimName.MatchString(child) {
			q = append(q, node(child))
		} else {
			foreign = child
		}
	}
	slices.SortFunc(q, func(a, b node) int { return strings.Compare(a.sequence(), b.sequence()) })
	return q, foreign
}

// admits reports whether r may hold the key beside q, all of which hold it.
func (q queue) admits(r *driver.Request) bool {
	return len(q) == 0 || q[0].mode() != driver.Write && r.Admits(len(q))
}

// front returns the claims that wait for nobody. Nodes join only at the end
// of the queue, so a claim that is in the front stays there.
func (q queue) front() queue {
	for i, n := range q {
		if r := n.request(); !q[:i].admits(&r) {
			return q[:i]
		}
	}
	return q
}

// blocker returns the last node that r has to wait for if it stands behind q, or "".
func (q queue) blocker(r *driver.Request) node {
	front, last := len(q.front()), len(q)-1
	if front == len(q) && q.admits(r) {
		return ""
	}
	for r.Mode != driver.Write && last >= front && q[last].mode() == driver.Read {
		last-- // a waiting reader is only as late as what it waits for
	}
	return q[last]
}

// nextSequence is the number that the next child of a node gets. The server counts
// creations, and reports twice that count, less the children that remain, in 32 bits.
func nextSequence(dir *zk.Stat) uint32 { return uint32(dir.Cversion+dir.NumChildren) / 2 }

const labelVersion = 1

// A label is the data of a claim's node.
type label struct {
	Version   int    `json:"lockgen"`
	WaitingIn string `json:"waitingIn,omitempty"` // the ID of the claim's marker, until the grant
	Name      string `json:"name"`
	Host      string `json:"host"`
	PID       int    `json:"pid"`
}

func (c *claim) label(waitingIn string) []byte {
	p := driver.ThisProcess()
	data, _ := json.Marshal(label{labelVersion, waitingIn, c.request.Name, p.Host, p.PID}) // strings and numbers always encode
	return data
}

// decodeLabel returns the zero label for anybody else's data, such as Curator's.
func decodeLabel(data []byte) label {
	var l label
	if json.Unmarshal(data, &l) != nil || l.Version != labelVersion {
		return label{}
	}
	return l
}
