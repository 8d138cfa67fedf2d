package redis_test

import (
	"context"
	_ "embed"
	"encoding"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/redisstore"
)

//go:embed testdata/simulated.lua
var simulatedLua string

// A scriptServer runs scripts on Redis from outside the synctest bubble, whose
// clock stands still meanwhile.
type scriptServer struct {
	addr     string
	mu       *sync.Mutex
	requests chan scriptRequest
	replies  chan *redis.Cmd
}

type scriptRequest struct {
	source string
	keys   []string
	args   []any
}

func serveScripts(t *testing.T, client *redis.Client) scriptServer {
	s := scriptServer{client.Options().Addr, new(sync.Mutex), make(chan scriptRequest), make(chan *redis.Cmd)}
	t.Cleanup(func() { close(s.requests) })
	go func() {
		scripts := map[string]*redis.Script{}
		for r := range s.requests {
			if scripts[r.source] == nil {
				scripts[r.source] = redis.NewScript(strings.Replace(simulatedLua, "SCRIPT", r.source, 1))
			}
			s.replies <- scripts[r.source].Run(context.Background(), client, r.keys, r.args...)
		}
	}()
	return s
}

func (s scriptServer) run(r scriptRequest) ([]any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests <- r
	return (<-s.replies).Slice()
}

const maxDelay = 6 * time.Second

var errNetwork = errors.New("simulated network fault")

type network struct {
	t           *testing.T
	seed        uint64
	server      scriptServer
	isCalm      atomic.Bool
	clients     []*redis.Client
	sources     sync.Map // of the scripts that have been sent, by their hash
	subscribers sync.Map // of *subscriber, by channel
}

func newNetwork(t *testing.T, seed uint64, server scriptServer) *network {
	return &network{t: t, seed: seed, server: server}
}

func (n *network) calm() { n.isCalm.Store(true) }

func (n *network) close() {
	time.Sleep(2 * time.Minute) // for the dead process to give up
	for _, client := range n.clients {
		_ = client.Close()
	}
}

// A link connects one store to the network, as a hook that answers every script.
// Only the store's subscriptions and pings dial, and they reach a subscriber.
type link struct {
	*network
	store *redisstore.Store
	dead  atomic.Bool

	mu     sync.Mutex
	random *rand.Rand
}

func (n *network) join(process uint64) *link {
	l := &link{network: n, random: rand.New(rand.NewPCG(n.seed, process))}
	client := redis.NewClient(&redis.Options{Addr: n.server.addr, Protocol: 2, Dialer: l.dial})
	client.AddHook(l)
	n.clients = append(n.clients, client)
	l.store = redisstore.New(client, redisstore.WithPrefix(n.t.Name()+":"), redisstore.WithEvictionRisk(), redisstore.WithFailoverRisk())
	return l
}

func (l *link) die() { l.dead.Store(true) }

// strikes reports whether a fault with a chance of so many percent happens.
func (l *link) strikes(percent int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.random.IntN(100) < percent && !l.isCalm.Load()
}

func (l *link) upTo(d time.Duration) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Duration(l.random.Int64N(int64(d)))
}

// latency is mostly short, and in so many percent of cases very long.
func (l *link) latency(percent int) time.Duration {
	if l.strikes(percent) {
		return l.upTo(maxDelay)
	}
	return l.upTo(time.Millisecond)
}

func (l *link) DialHook(next redis.DialHook) redis.DialHook { return next }

func (l *link) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

type noScriptError struct{}

func (noScriptError) Error() string { return "NOSCRIPT No matching script" }
func (noScriptError) RedisError()   {}

func (l *link) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if !strings.HasPrefix(cmd.Name(), "eval") {
			return next(ctx, cmd)
		}
		request, known := l.copyRequest(cmd.Args())
		if !known {
			return noScriptError{}
		}
		replies := make(chan any, 1)
		go func() { replies <- l.carry(request) }()
		select {
		case reply := <-replies:
			if reply != nil {
				cmd.(interface{ SetVal(any) }).SetVal(reply)
				return nil
			}
		case <-ctx.Done():
		}
		return errNetwork
	}
}

// carry returns nil if the connection breaks.
func (l *link) carry(request scriptRequest) (reply any) {
	time.Sleep(l.latency(4))
	if l.dead.Load() || l.strikes(2) {
		return nil
	}
	if l.strikes(4) {
		time.AfterFunc(l.upTo(maxDelay), func() { l.execute(request) })
		if l.strikes(50) {
			return nil // the request is late, and otherwise repeated
		}
	}
	reply = l.execute(request)
	time.Sleep(l.latency(2))
	if l.strikes(2) {
		return nil
	}
	return reply
}

// copyRequest reports false for the hash of a script whose source nobody has sent.
func (n *network) copyRequest(args []any) (r scriptRequest, known bool) {
	text := func(i int) string {
		if arg, ok := args[i].(encoding.BinaryMarshaler); ok {
			data, _ := arg.MarshalBinary() // the store's own never fail
			return string(data)
		}
		return fmt.Sprint(reflect.Indirect(reflect.ValueOf(args[i])))
	}
	r.source = text(1)
	if text(0) == "eval" {
		n.sources.Store(redis.NewScript(r.source).Hash(), r.source)
	} else if source, ok := n.sources.Load(r.source); ok {
		r.source = source.(string)
	} else {
		return r, false
	}
	keys, _ := strconv.Atoi(text(2))
	for i := 3; i < len(args); i++ {
		if len(r.keys) < keys {
			r.keys = append(r.keys, text(i))
		} else {
			r.args = append(r.args, text(i))
		}
	}
	return r, true
}

func (n *network) execute(r scriptRequest) (reply any) {
	r.args = append(r.args[:len(r.args):len(r.args)], n.t.Name()+":expiries", time.Now().UnixMicro())
	replies, err := n.server.run(r)
	if err != nil {
		n.t.Error(err)
		return nil
	}
	for messages := replies[1:]; len(messages) > 0; messages = messages[2:] {
		if to, ok := n.subscribers.Load(messages[0]); ok {
			to.(*subscriber).deliver(messages[0].(string), messages[1].(string))
		}
	}
	return replies[0]
}
