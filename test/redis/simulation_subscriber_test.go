package redis_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"
)

// A subscriber is the server's end of a simulated pub/sub connection.
type subscriber struct {
	*link
	replies chan string
	closed  chan struct{}
}

func (l *link) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	s := &subscriber{l, make(chan string, 64), make(chan struct{})}
	go s.serve(bufio.NewScanner(server))
	go func() {
		for {
			select {
			case reply := <-s.replies:
				_, _ = io.WriteString(server, reply) // fails once the client has closed
			case <-s.closed:
				return
			}
		}
	}()
	return client, nil
}

// serve reads commands, none of whose arguments holds a line break.
func (s *subscriber) serve(lines *bufio.Scanner) {
	defer close(s.closed)
	for lines.Scan() {
		count, _ := strconv.Atoi(lines.Text()[1:])
		var args []string
		for len(args) < count && lines.Scan() && lines.Scan() {
			args = append(args, lines.Text())
		}
		switch command := append(args, "")[0]; command {
		case "subscribe":
			s.subscribers.Store(args[1], s)
			s.send("*3\r\n" + bulk(command) + bulk(args[1]) + ":1\r\n")
		case "ping":
			s.send("+PONG\r\n")
		case "exists":
			s.send(":0\r\n")
		default:
			s.send("-ERR unknown command\r\n")
		}
	}
}

func bulk(s string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(s), s) }

func (s *subscriber) send(reply string) {
	select {
	case s.replies <- reply:
	case <-s.closed:
	}
}

// deliver loses, delays and repeats a message.
func (s *subscriber) deliver(channel, message string) {
	if s.dead.Load() || s.strikes(10) {
		return
	}
	for again := true; again; again = s.strikes(50) {
		time.AfterFunc(s.latency(50), func() { s.send("*3\r\n" + bulk("message") + bulk(channel) + bulk(message)) })
	}
}
