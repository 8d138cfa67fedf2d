package redistest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// A Proxy stands before a real server, and makes it answer as a hosted service
// does by changing the commands on their way there.
type Proxy struct {
	Addr string

	mu      sync.Mutex
	target  string
	clients []net.Conn
}

// A Rewrite returns the command that the server gets. The command's name is in lower case.
type Rewrite func(command []string) []string

// StartProxy serves until the test ends.
func StartProxy(tb testing.TB, target string, rewrites ...Rewrite) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String(), target: target}
	tb.Cleanup(func() {
		_ = listener.Close()
		p.Switch("")
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.relay(client, rewrites)
		}
	}()
	return p
}

// Switch closes every connection, and leads new ones to another server.
func (p *Proxy) Switch(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		_ = client.Close()
	}
	p.target, p.clients = target, nil
}

// Push sends raw bytes to every client. No reply must be under way.
func (p *Proxy) Push(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		_, _ = io.WriteString(client, message) // it may have left
	}
}

func (p *Proxy) relay(client net.Conn, rewrites []Rewrite) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.clients = append(p.clients, client)
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server) // until either hangs up
		_ = client.Close()
	}()
	for in := bufio.NewReader(client); err == nil; {
		var command []string
		command, err = readCommand(in)
		if err != nil {
			return
		}
		command[0] = strings.ToLower(command[0])
		for _, rewrite := range rewrites {
			command = rewrite(command)
		}
		text := fmt.Appendf(nil, "*%d\r\n", len(command))
		for _, arg := range command {
			text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(arg), arg)
		}
		_, err = server.Write(text)
	}
}

func readCommand(in *bufio.Reader) (command []string, err error) {
	var count, size int
	if _, err := fmt.Fscanf(in, "*%d\n", &count); err != nil {
		return nil, err
	}
	for range count {
		if _, err := fmt.Fscanf(in, "$%d\n", &size); err != nil {
			return nil, err
		}
		arg := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(in, arg); err != nil {
			return nil, err
		}
		command = append(command, string(arg[:size]))
	}
	return command, nil
}
