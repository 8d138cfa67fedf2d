// Package java runs the Java side of an interop test.
package java

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/test/testserver"
)

// A Peer is a running Peer.java. It reads a command from each line, with tabs
// between the fields, answers with a line, and exits when its input ends.
type Peer struct {
	commands io.Writer
	answers  *bufio.Scanner
}

// Start runs Peer.java of the current folder, on the jars in target/lib, until
// the test ends.
func Start(t *testing.T, args ...string) *Peer {
	t.Helper()
	java := testserver.Program(t, "java", "/opt/homebrew/opt/openjdk/bin", "/usr/local/opt/openjdk/bin")
	args = append([]string{"-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-cp", filepath.Join("target", "lib", "*"), "Peer.java"}, args...)
	cmd := exec.CommandContext(t.Context(), java, args...)
	cmd.Stderr = t.Output()
	commands, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // killed by the context
	return &Peer{commands, bufio.NewScanner(answers)}
}

// Send starts a command.
func (p *Peer) Send(t *testing.T, fields ...string) {
	t.Helper()
	if _, err := fmt.Fprintln(p.commands, strings.Join(fields, "\t")); err != nil {
		t.Fatal(err)
	}
}

// Answer waits for the end of the oldest command.
func (p *Peer) Answer(t *testing.T) string {
	t.Helper()
	if !p.answers.Scan() {
		t.Fatal("the Java peer has exited; make interop fetches the jars that it needs")
	}
	return p.answers.Text()
}

// Expect checks the answer to the oldest command.
func (p *Peer) Expect(t *testing.T, want bool) {
	t.Helper()
	if got := p.Answer(t); got != fmt.Sprint(want) {
		t.Fatalf("Java answered %s, want %v", got, want)
	}
}

// Do runs a command that must succeed.
func (p *Peer) Do(t *testing.T, fields ...string) {
	t.Helper()
	p.Send(t, fields...)
	p.Expect(t, true)
}
