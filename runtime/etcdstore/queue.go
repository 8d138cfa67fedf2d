package etcdstore

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/lockgen/lockgen/runtime/driver"
)

// formatVersion is stored in every entry and record.
const formatVersion = 1

// A label is the value of an entry.
type label struct {
	Version int    `json:"lockgen"`
	Mode    string `json:"mode"`
	Permits int    `json:"permits,omitempty"`
	Name    string `json:"name"`
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	Since   int64  `json:"since"` // in Unix milliseconds, by the writer's clock
}

func labelFor(req *driver.Request) string {
	process := driver.ThisProcess()
	text, _ := json.Marshal(label{ // strings and numbers cannot fail
		Version: formatVersion, Mode: req.Mode.String(), Permits: req.Permits,
		Name: req.Name, Host: process.Host, PID: process.PID, Since: time.Now().UnixMilli(),
	})
	return string(text)
}

// labelOf returns the zero label, which is that of a writer, for an entry of a
// concurrency.Mutex or of another version.
func labelOf(entry *mvccpb.KeyValue) (l label) {
	if json.Unmarshal(entry.Value, &l) != nil || l.Version != formatVersion {
		return label{}
	}
	return l
}

func (l label) mode() driver.Mode {
	for _, mode := range []driver.Mode{driver.Read, driver.Permit} {
		if l.Mode == mode.String() {
			return mode
		}
	}
	return driver.Write
}

// A queue is the entries of one key's claims, oldest first. Those at its head hold
// the key. Entries join only at the end, so a holder stays one until its entry goes.
type queue []entry

type entry struct {
	*mvccpb.KeyValue
	label
}

func queueOf(kvs []*mvccpb.KeyValue) queue {
	q := make(queue, len(kvs))
	for i, kv := range kvs {
		q[i] = entry{kv, labelOf(kv)}
	}
	slices.SortFunc(q, func(a, b entry) int { return cmp.Compare(a.CreateRevision, b.CreateRevision) })
	return q
}

// holders counts the entries that hold the key.
func (q queue) holders() int {
	for i, e := range q {
		req := driver.Request{Mode: e.mode(), Permits: e.Permits}
		if !req.Admits(i) || i > 0 && q[0].mode() == driver.Write {
			return i
		}
	}
	return len(q)
}

// index returns -1 if no entry has the path.
func (q queue) index(path string) int {
	return slices.IndexFunc(q, func(e entry) bool { return string(e.Key) == path })
}

// isForeign reports whether e is another application's data. Every claim has a lease.
func (e entry) isForeign() bool { return e.Lease == 0 }
