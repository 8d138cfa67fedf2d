package testserver

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

const host = "127.0.0.1"

// Ports come from below the range that systems give to outgoing connections,
// so that a stopped server finds its port free again. The 10,000 above are
// left for the buses of Redis Cluster.
const firstPort, portCount = 11000, 10000

// FreePort reserves a TCP port on 127.0.0.1 until the test ends.
func FreePort(tb testing.TB) int {
	tb.Helper()
	var port int
	check(tb, poll(func() error {
		port = firstPort + rand.IntN(portCount)
		// The UDP port of the same number tells other test binaries that this port is taken.
		marker, err := net.ListenPacket("udp", address(port))
		if err != nil {
			return err
		}
		tb.Cleanup(func() { _ = marker.Close() })
		probe, err := net.Listen("tcp", address(port))
		if err != nil {
			return err
		}
		return probe.Close()
	}))
	return port
}

func address(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
