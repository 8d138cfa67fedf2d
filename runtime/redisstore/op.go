package redisstore

import "time"

// A request is what an op asks of Redis.
type request struct {
	verb      verb
	names     *keyNames
	lease     int64 // of a renewal, in ms
	heartbeat int64 // of an acquisition; 0 does not join the queue
	reserve   bool  // tokens for local hand-offs
	record    *recordRequest

	// afterDoubt says that an earlier request of the same claim may still be under
	// way. The script then stores the epoch, so that the earlier one takes no key.
	afterDoubt bool
}

// An op is one request on its way to Redis and back. Its runner owns it, except
// while a batcher has it. A runner that gives up on an op never gets it back.
type op struct {
	request
	runner     *runner
	node       *node
	asking     bool // the slot is migrating to node
	withSource bool // node does not have the script

	// The batcher's mutex guards these.
	queued  bool
	awaited bool  // its runner is in submitAndWait
	epoch   int64 // in which it was sent

	start time.Time   // no later than it was sent
	info  *serverInfo // under which it was sent; nil if it was not
	reply string      // its line of the script's reply
	token int64
	err   error

	// Only the runner uses these. Unless failure is nil, nothing else may be read.
	tries    int
	finished bool
	failure  error
}

type verb uint8

const (
	releaseWrite verb = iota // locks.lua wants these first
	remove
	acquire
	renewWrite
	renewRead
	readRecord
	swapRecord
)

func (v verb) renews() bool   { return v == renewWrite || v == renewRead }
func (v verb) releases() bool { return v == releaseWrite || v == remove }

// The replies of the scripts, by their first letter.
const (
	replyGranted = 'g'
	replyAgain   = 'a'
	replyOK      = 'o'
	replyLost    = 'l'
	replyClash   = 'c'
)

// servesHolder reports whether r serves a call that has its keys already. Such a request
// is sent first, and also to a server that must not grant.
func (r *request) servesHolder() bool {
	return r.verb.releases() || r.verb.renews() || r.verb == swapRecord && r.record.endsAttempt()
}

func (r *request) acquires() bool {
	return r.verb == acquire || r.record != nil && len(r.record.locks) > 0 && r.record.locks[0].verb == acquire
}

// needsAcks reports whether the answer to o would not survive a failover to a
// replica that has not seen it.
func (o *op) needsAcks() bool {
	return o.verb == swapRecord || o.reply[0] == replyGranted || o.verb.renews() && o.reply[0] == replyOK
}

// milliseconds rounds up, so that Redis never keeps anything for too short.
func milliseconds(d time.Duration) int64 {
	return d.Milliseconds() + int64(min(d%time.Millisecond, 1))
}
