package deployments

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// twoAddresses resolves every name to 127.0.0.2 and 127.0.0.1, and dual.test to ::1 too, without a network.
var twoAddresses = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		const header, typeA, typeAAAA = 12, 1, 28
		query := make([]byte, 512)
		_, _ = server.Read(query) // a pipe delivers one write whole
		query = query[2:]         // past the length
		end := header + slices.Index(query[header:], 0) + 5
		reply := append([]byte{query[0], query[1], 0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end]...)
		if query[end-3] == typeA {
			reply[7] = 2 // the number of answers
			for _, last := range []byte{2, 1} {
				reply = append(reply, 0xc0, header, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, last)
			}
		}
		if query[end-3] == typeAAAA && strings.HasPrefix(string(query[header+1:]), "dual") {
			reply[7] = 1
			reply = append(append(reply, 0xc0, header, 0, typeAAAA, 0, 1, 0, 0, 0, 0, 0, 16), net.IPv6loopback...)
		}
		_, _ = server.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}()
	return client, nil
}}

func TestHostWithTwoAddressesThatSpeaksTLSIsRefused(t *testing.T) {
	t.Parallel()
	_, port, err := net.SplitHostPort(testserver.StartRedis(t, testserver.RedisTLS()).TLSAddr)
	must(t, err)
	client := redis.NewClient(&redis.Options{Addr: "redis.test:" + port, Dialer: failingAt("127.0.0.2:", syscall.ECONNREFUSED)})
	wantNoFallback(t, client, lock.ErrRefused, "TLSConfig")
}

// A container without IPv6 may still have ::1 in its hosts file. A dial to it fails
// with the same error as one from a machine that has run out of ports.
func TestMissingIPv6HidesNoOutage(t *testing.T) {
	t.Parallel()
	for unusable, down := range map[string]bool{"[::1]:": true, "127.0.0.2:": false} {
		client := redis.NewClient(&redis.Options{Addr: "dual.test:6379", Dialer: func(_ context.Context, _, addr string) (net.Conn, error) {
			if strings.HasPrefix(addr, unusable) {
				return nil, &net.OpError{Op: "dial", Err: syscall.EADDRNOTAVAIL}
			}
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}})
		defer client.Close()
		if err := redisstore.New(client).Monitor(key).Check(t.Context()); err == nil || errors.Is(err, driver.ErrDown) != down {
			t.Errorf("without %s: got %v, want down = %v", unusable, err, down)
		}
	}
}

// failingAt returns a dialer that fails for the addresses with a prefix, and sends nothing to them.
func failingAt(prefix string, failure error) func(context.Context, string, string) (net.Conn, error) {
	return (&net.Dialer{Control: func(_, addr string, _ syscall.RawConn) error {
		if strings.HasPrefix(addr, prefix) {
			return failure
		}
		return nil
	}}).DialContext
}

func TestSilentAddressOfAHostIsNoOutage(t *testing.T) {
	t.Parallel()
	dialer := net.Dialer{ControlContext: func(ctx context.Context, _, addr string, _ syscall.RawConn) error {
		if strings.HasPrefix(addr, "127.0.0.2:") {
			<-ctx.Done()
		}
		return ctx.Err()
	}}
	for name, d := range map[string]redistest.Deployment{
		"lone":    redistest.Lone(testserver.StartRedis(t)),
		"cluster": redistest.Cluster(testserver.StartCluster(t)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d.Options.Addrs, d.Options.IsClusterMode = []string{fmt.Sprint("redis.test:", d.Nodes[0].Port)}, name == "cluster"
			wantLockOrFailure(t, processOn(t, redisstore.New(d.Client(t, dialer.DialContext)), patience))
		})
	}
}
