package workload

import "time"

// A Config is a worker's one argument, as JSON.
type Config struct {
	Target Target

	// In a campaign:
	History string // the file's path
	Process int
	Seed    uint64

	// In a soak, which has no history:
	KeyEvery time.Duration
}

// An Order is a line on a worker's standard input.
type Order string

// The orders. The first six act on the worker's faultnet.Link.
const (
	Stall        Order = "stall"
	StallReplies Order = "stall replies"
	DelayRequest Order = "delay request"
	DropReply    Order = "drop reply"
	Cut          Order = "cut"
	Heal         Order = "heal"

	Stop     Order = "stop"     // end the load
	Burst    Order = "burst"    // make very many calls at once
	Drain    Order = "drain"    // shut down in the middle of the load
	Probe    Order = "probe"    // try every key
	Measure  Order = "measure"  // sample the soak
	Shutdown Order = "shutdown" // drain the manager
)

// An Answer is the line of JSON that follows each order.
type Answer struct {
	Error  string
	Sample Sample
}
