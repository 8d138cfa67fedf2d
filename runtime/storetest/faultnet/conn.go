//go:build go1.26

package faultnet

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// A conn relays between the far end of a client's socket and a server.
type conn struct {
	client, server *net.TCPConn
	asked          bool // a request awaits its reply; the link's mutex guards it
}

func (c *conn) close() {
	_ = c.client.Close()
	_ = c.server.Close()
}

// A socket is what the client gets. It is real, so that buffers, deadlines and
// the liveness checks of connection pools work as they always do.
type socket struct {
	*net.TCPConn
	remote net.Addr
}

func (s socket) RemoteAddr() net.Addr { return s.remote }

// Dial connects to a TCP server through the link.
func (l *Link) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	time.Sleep(2 * l.latency()) // for the handshake
	server, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	c := &conn{client: far, server: server.(*net.TCPConn)}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults.down {
		c.close()
		_ = near.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Addr: server.RemoteAddr(), Err: ErrCut}
	}
	l.conns[c] = struct{}{}
	go l.relay(c)
	return socket{near, server.RemoteAddr()}, nil
}

func socketPair() (near, far *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, nil, err
	}
	far, err = listener.AcceptTCP()
	if err != nil {
		return nil, nil, errors.Join(err, near.Close())
	}
	return near, far, nil
}

func (l *Link) relay(c *conn) {
	var directions sync.WaitGroup
	directions.Go(func() { l.pump(c, c.client, c.server, l.send, &l.faults.holdRequests) })
	directions.Go(func() { l.pump(c, c.server, c.client, l.receive, &l.faults.holdReplies) })
	directions.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	c.close()
	delete(l.conns, c)
}

// A piece is what one read gave, and when it reaches the other end.
type piece struct {
	data []byte
	due  time.Time
}

func (l *Link) read(from *net.TCPConn, pieces chan<- piece) {
	defer close(pieces)
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		pieces <- piece{bytes.Clone(buf[:n]), time.Now().Add(l.latency())}
	}
}

// pump copies one direction, asking pass before each piece.
func (l *Link) pump(c *conn, from, to *net.TCPConn, pass func(context.Context, *conn) error, held *bool) {
	ctx := context.Background()
	pieces := make(chan piece, 1024)
	go l.read(from, pieces)
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		if err := pass(ctx, c); err != nil {
			c.close()
			for range pieces { // until read has seen the close
			}
			return
		}
		// The receiver may have closed its socket while data that it sent is still held
		// up. Closing the connection on this error would lose that data.
		_, _ = to.Write(p.data)
	}
	// On a silent link, not even a hang-up gets through.
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.holdWhile(ctx, func() bool { return *held })
	_ = to.CloseWrite()
}
