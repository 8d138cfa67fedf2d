package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A batch is the ops that share one round trip. Locks share a script call, on a
// cluster those of one slot. So do records of one kind.
type batch struct {
	node   *node
	start  time.Time
	epoch  int64
	info   *serverInfo
	ops    []*op
	sent   []*op // those of ops that the server may get
	locks  []*op // that go with the records
	calls  []scriptCall
	loaded []*script // whose source an earlier call of this batch carries

	keys, args []any // of the call that is being put together
	commands   []any // of all calls; pointers, since boxing a value allocates
}

type scriptCall struct {
	ops, locks []*op
	cmd        *redis.Cmd
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch(n *node, now time.Time) *batch {
	b := batches.Get().(*batch)
	b.node, b.start, b.epoch = n, now, n.store.epoch.Load()
	return b
}

func (b *batch) recycle() {
	*b = batch{
		ops: emptied(b.ops), sent: emptied(b.sent), locks: emptied(b.locks), calls: emptied(b.calls),
		keys: b.keys, args: b.args, commands: emptied(b.commands),
	}
	batches.Put(b)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

func (b *batch) add(o *op) {
	o.start, o.epoch, o.queued = b.start, b.epoch, false
	b.ops = append(b.ops, o)
}

// takeFrom fills b from the head of a queue, and returns the rest.
func (b *batch) takeFrom(queue []*op) []*op {
	n := 0
	for ; n < len(queue) && len(b.ops) < maxBatch; n++ {
		if o := queue[n]; o.queued {
			b.add(o)
		}
	}
	if len(queue) <= 4*maxBatch {
		return slices.Delete(queue, 0, n)
	}
	clear(queue[:n])
	return queue[n:] // moving a long rest up each time would be quadratic
}

// run sends the batch through client, and sets the reply or the error of every
// op. It returns an error if the connection may lead to the wrong server.
func (b *batch) run(ctx context.Context, client *redis.Client) (err error) {
	n, now := b.node, b.start
	b.info = n.info.Load()
	// A missing script may mean that the server has restarted. If it were loaded without
	// a new INFO, the server would grant keys whose holders it has forgotten.
	if n.mustRefresh(b.info, now) || !b.info.noInfo && slices.ContainsFunc(b.ops, func(o *op) bool { return o.withSource }) {
		b.info, err = n.refresh(ctx, client)
		now = time.Now()
	}
	for _, o := range b.ops {
		o.info, o.err = nil, err
		if err == nil {
			o.err = n.admit(o, b.info, now)
		}
		if o.err == nil {
			o.info, o.start, b.sent = b.info, now, append(b.sent, o)
		}
	}
	if len(b.sent) == 0 {
		return b.ops[0].err
	}

	b.group()
	unconfirmed := b.send(ctx, client, now)
	if unconfirmed == nil && b.info.byQuorum && !n.quorum.confirms() {
		unconfirmed = errServerChanged
	}
	for _, call := range b.calls {
		call.distribute(n)
	}
	// A grant does not count if it may come from a server that has since lost it.
	late := b.info.incarnation.err() != nil || b.info.mayForget() && time.Since(now) > freshGrant
	for _, o := range b.sent {
		switch {
		case o.err != nil || !o.needsAcks():
		case unconfirmed != nil:
			o.err = unconfirmed
		case late && o.acquires():
			o.err = errServerChanged
		default:
			n.health.confirm(now)
		}
		err = cmp.Or(err, o.err)
	}
	err = cmp.Or(err, unconfirmed)
	if err != nil {
		n.infoStale.Store(true) // the node may be another by now
	}
	return err
}

// send makes the round trip. It returns an error if the writes, though they may have
// been made, must not be relied on.
func (b *batch) send(ctx context.Context, client *redis.Client, now time.Time) error {
	n := b.node
	writes := n.confirmsWrites(b.info) && slices.ContainsFunc(b.sent, func(o *op) bool { return !o.verb.releases() && o.verb != readRecord })
	refresh := !b.info.noInfo && now.Sub(b.info.taken) > infoEvery
	if first := b.calls[0]; len(b.calls) == 1 && !refresh && !writes && !first.ops[0].asking {
		_ = client.Process(ctx, first.cmd) // the command has the error
		return nil
	}
	// WAIT covers only the writes made on its own connection, and a pipeline stays on one connection.
	pipe := client.Pipeline()
	for _, call := range b.calls {
		if call.ops[0].asking {
			pipe.Do(ctx, "asking")
		}
		_ = pipe.Process(ctx, call.cmd) // only queues
	}
	confirm := n.askToConfirm(ctx, pipe, b.info, writes, refresh)
	execute(ctx, pipe)
	return confirm(client)
}

// execute sends a pipeline, and leaves each command with its reply or its error.
func execute(ctx context.Context, pipe redis.Pipeliner) {
	// Older clients set no error on the commands if they get no connection.
	if cmds, err := pipe.Exec(ctx); err != nil && !slices.ContainsFunc(cmds, func(c redis.Cmder) bool { return c.Err() != nil }) {
		for _, cmd := range cmds {
			cmd.SetErr(err)
		}
	}
}

// group sorts the ops into script calls.
func (b *batch) group() {
	slot := func(o *op) int {
		if b.node.store.cluster == nil {
			return 0
		}
		return int(o.names.slot)
	}
	slices.SortStableFunc(b.sent, func(x, y *op) int { return cmp.Or(slot(x)-slot(y), x.kind()-y.kind()) })
	for rest := b.sent; len(rest) > 0; {
		first, n := rest[0], 1
		for ; n < len(rest) && slot(rest[n]) == slot(first) && rest[n].asking == first.asking; n++ {
			if o := rest[n]; o.record != nil && (o.kind() != first.kind() || !o.canJoin(rest[:n])) {
				break
			}
		}
		b.addCall(rest[:n])
		rest = rest[n:]
	}
}

func (b *batch) addCall(ops []*op) {
	first, start := ops[0], len(b.commands)
	var locks []*op
	switch {
	case first.record != nil:
		locks = b.addRecords(ops)
	case first.verb.renews():
		b.addRenewals(ops)
	default:
		b.addLocks(ops, false)
	}
	script := b.info.scripts.of(first.verb)
	if !slices.Contains(b.loaded, script) && slices.ContainsFunc(ops, func(o *op) bool { return o.withSource }) {
		b.loaded = append(b.loaded, script)
		b.commands = append(b.commands, "eval", &script.source, len(b.keys))
	} else {
		b.commands = append(b.commands, "evalsha", &script.sha, len(b.keys))
	}
	b.commands = append(append(b.commands, b.keys...), b.args...)
	b.keys, b.args = emptied(b.keys), emptied(b.args)
	b.calls = append(b.calls, scriptCall{ops, locks, redis.NewCmd(context.Background(), slices.Clip(b.commands[start:])...)})
}

// addRenewals appends the keys and arguments of renew.lua.
func (b *batch) addRenewals(ops []*op) {
	b.args = append(b.args, letterIf(b.info.evicts, "e"))
	for _, o := range ops {
		var mode any = "w"
		b.keys = append(b.keys, &o.names.lock)
		if o.verb == renewRead {
			mode, b.keys = "r", append(b.keys, o.names.queue+readersSuffix)
		}
		b.args = append(b.args, mode, &o.names.owner, &o.lease)
	}
	if scope := b.node.store.scopeOf(ops[0].names.slot); b.info.evicts {
		b.keys = append(b.keys, &scope.ends, &scope.holders)
	}
}

// addLocks appends the keys and arguments of locks.lua.
func (b *batch) addLocks(ops []*op, inDoubt bool) {
	s, reserve, releases := b.node.store, false, 0
	for _, o := range ops {
		b.keys = append(b.keys, &o.names.lock)
		inDoubt, reserve = inDoubt || o.afterDoubt, reserve || o.reserve
		if o.verb == releaseWrite {
			releases++
		}
	}
	for _, o := range ops {
		b.keys = append(b.keys, &o.names.queue)
	}
	scope := s.scopeOf(ops[0].names.slot)
	b.keys = append(b.keys, &scope.epoch, &scope.fence)
	if b.info.evicts {
		b.keys = append(b.keys, &scope.ends, &scope.holders)
	}
	if b.info.declareKeys {
		for _, o := range ops {
			b.keys = append(b.keys, o.names.queue+waitersSuffix, o.names.queue+readersSuffix, o.names.queue+yieldSuffix)
		}
	}
	if s.cluster != nil {
		// While a slot migrates, a cluster runs only commands whose keys all exist. So this
		// key holds the script back until a lock and its queue are on one node again.
		b.keys = append(b.keys, &scope.unused)
	}

	flags := letterIf(s.cluster != nil, "c") + letterIf(b.info.evicts, "e") + letterIf(s.redisson, "j") + letterIf(inDoubt, "m") + letterIf(reserve, "s")
	b.args = append(b.args, flags, &b.epoch, &s.process, len(ops), releases)
	for _, o := range ops {
		b.args = append(b.args, &o.names.owner)
	}
	for i := releases; i < len(ops); i++ {
		switch o := ops[i]; {
		case o.verb == remove:
			b.args = append(b.args, "x", 0)
		case i > 0 && ops[i-1].runner == o.runner: // the next key of a list
			b.args = append(b.args, &o.names.request, "+")
		default:
			b.args = append(b.args, &o.names.request, &o.heartbeat)
		}
	}
}

func letterIf(set bool, letter string) string {
	if set {
		return letter
	}
	return ""
}

// distribute gives each op its part of the call's reply.
func (c scriptCall) distribute(n *node) {
	result, err := c.cmd.Result()
	if err == nil && c.ops[0].record != nil {
		err = c.distributeRecords(result)
	} else if err == nil {
		err = distributeLines(c.ops, result)
	}
	if err == nil || redis.HasErrorPrefix(err, "NOSCRIPT") {
		n.monitor.Answered()
	}
	for _, o := range c.ops {
		o.err = err
	}
}

// distributeLines reads a reply of locks.lua or renew.lua.
func distributeLines(ops []*op, result any) error {
	token, allDone := result.(int64)
	text, _ := result.(string)
	line, lines, _ := strings.Cut(text, "\n")
	if !allDone {
		token, _ = strconv.ParseInt(line, 10, 64)
	}
	for _, o := range ops {
		o.token = token
		switch {
		case allDone && o.verb == acquire:
			o.reply = string(replyGranted)
		case allDone:
			o.reply = string(replyOK)
		case lines == "":
			return fmt.Errorf("redisstore: unexpected reply %q from a script", text)
		default:
			o.reply, lines, _ = strings.Cut(lines, "\n")
		}
	}
	return nil
}
