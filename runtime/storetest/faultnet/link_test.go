//go:build go1.26

package faultnet

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// connect returns both ends of a new connection through l.
func connect(t *testing.T, l *Link) (client, server net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err = l.Dial(t.Context(), "tcp", listener.Addr().String())
	must(t, err)
	server, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func send(t *testing.T, c net.Conn) {
	t.Helper()
	_, err := c.Write([]byte{1})
	must(t, err)
}

// expect reads one byte: want is nil, io.EOF, or os.ErrDeadlineExceeded for silence.
func expect(t *testing.T, c net.Conn, want error) {
	t.Helper()
	timeout := time.Minute
	if errors.Is(want, os.ErrDeadlineExceeded) {
		timeout = 100 * time.Millisecond
	}
	must(t, c.SetReadDeadline(time.Now().Add(timeout)))
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, want) {
		t.Fatalf("read: %v, want %v", err, want)
	}
}

func TestStallDeliversLateEvenAfterAHangUp(t *testing.T) {
	l := NewLink()
	client, server := connect(t, l)
	l.Stall()
	send(t, client)
	must(t, client.Close())
	expect(t, server, os.ErrDeadlineExceeded)
	l.Heal()
	expect(t, server, nil)
	expect(t, server, io.EOF)
}

func TestDelayedRequestIsOvertaken(t *testing.T) {
	l := NewLink()
	slow, slowServer := connect(t, l)
	fast, fastServer := connect(t, l)
	l.DelayRequest()
	for send(t, slow); l.Armed(); {
		time.Sleep(time.Millisecond)
	}
	send(t, fast)
	expect(t, fastServer, nil)
	expect(t, slowServer, os.ErrDeadlineExceeded)
	l.Heal()
	expect(t, slowServer, nil)
}

func TestDropReplyLetsTheRequestThrough(t *testing.T) {
	l := NewLink()
	client, server := connect(t, l)
	l.DropReply(2)
	for _, want := range []error{nil, io.EOF} {
		send(t, client)
		expect(t, server, nil)
		send(t, server)
		expect(t, client, want)
	}
	if got := l.Requests(); got != 2 {
		t.Errorf("counted %d requests, want 2", got)
	}
}

func TestCutLosesWhatWasHeldUp(t *testing.T) {
	l := NewLink()
	client, server := connect(t, l)
	l.Stall()
	for send(t, client); l.Requests() == 0; {
		time.Sleep(time.Millisecond)
	}
	l.Cut()
	l.Heal()
	expect(t, server, io.EOF)
	expect(t, client, io.EOF)
}
