package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// A Server is one server process and its folder. It keeps its address and its
// files across restarts.
type Server struct {
	Addr string // host:port
	Port int
	Dir  string

	command    func() *exec.Cmd
	ready      func() error
	stopSignal string // shuts it down gracefully
	killSignal string // ends it at once
	forks      bool   // it serves from child processes

	mu      sync.Mutex
	running *process
}

type process struct {
	pid    int
	exited chan struct{}
	killer *exitHook
}

// StartProgram runs any other server until the test ends. The function command
// is given the server, for its port and folder. StartProgram returns once ready
// returns nil.
func StartProgram(tb testing.TB, command func(*Server) *exec.Cmd, ready func(*Server) error) *Server {
	tb.Helper()
	s := newServer(tb)
	s.command = func() *exec.Cmd { return command(s) }
	s.ready = func() error { return ready(s) }
	s.Restart(tb)
	return s
}

func newServer(tb testing.TB) *Server {
	tb.Helper()
	requireUnix(tb)
	port := FreePort(tb)
	s := &Server{Addr: address(port), Port: port, Dir: tempDir(tb), stopSignal: "TERM", killSignal: "KILL"}
	tb.Cleanup(func() { s.Kill(tb) })
	return s
}

// tempDir differs from tb.TempDir in that it can outlive tb, and is removed
// even if the test binary dies.
func tempDir(tb testing.TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp("", "lockgen-")
	check(tb, err)
	// The pause lets the server's exit hook kill it first, so that it writes no more files.
	hook, err := startExitHook(`sleep 1; rm -rf "$1"`, dir)
	check(tb, err)
	tb.Cleanup(func() { check(tb, errors.Join(os.RemoveAll(dir), hook.cancel())) })
	return dir
}

// Stop shuts the server down gracefully, and returns once it has exited.
func (s *Server) Stop(tb testing.TB) {
	tb.Helper()
	check(tb, s.end(s.stopSignal))
}

// Kill ends the server as a crash would, and returns once it has exited.
func (s *Server) Kill(tb testing.TB) {
	tb.Helper()
	check(tb, s.end(s.killSignal))
}

// Restart stops the server if it is running, starts it, and returns once it
// answers.
func (s *Server) Restart(tb testing.TB) {
	tb.Helper()
	s.Stop(tb)
	s.launch(tb)
	s.awaitReady(tb)
}

// Pause freezes the server: connections stay open and nothing is answered.
func (s *Server) Pause(tb testing.TB) {
	tb.Helper()
	check(tb, s.signal("STOP"))
}

// Resume lets a paused server go on.
func (s *Server) Resume(tb testing.TB) {
	tb.Helper()
	check(tb, s.signal("CONT"))
}

// Log returns what the server has printed.
func (s *Server) Log() string {
	text, err := os.ReadFile(s.path("output.log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (s *Server) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Server) write(tb testing.TB, name, text string) {
	tb.Helper()
	check(tb, os.WriteFile(s.path(name), []byte(text), 0o600))
}

// prepare runs a program that fills the server's folder.
func (s *Server) prepare(tb testing.TB, cmd *exec.Cmd) {
	tb.Helper()
	cmd.Dir = s.Dir
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("testserver: %s: %v\n%s", cmd, err, out)
	}
}

func (s *Server) launch(tb testing.TB) {
	tb.Helper()
	log, err := os.OpenFile(s.path("output.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(tb, err)
	defer log.Close()

	cmd := s.command()
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, log, log
	check(tb, startInOwnGroup(cmd))
	p := &process{pid: cmd.Process.Pid, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // a killed server is no error, and awaitReady reports an early exit
		close(p.exited)
	}()
	p.killer, err = startExitHook(s.signalScript(p.pid, s.killSignal, "CONT"))
	if err != nil {
		check(tb, errors.Join(err, cmd.Process.Kill()))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = p
}

func (s *Server) awaitReady(tb testing.TB) {
	tb.Helper()
	s.mu.Lock()
	p := s.running
	s.mu.Unlock()

	var exited error
	err := poll(func() error {
		select {
		case <-p.exited:
			exited = errors.New("it exited")
			return nil
		default:
			return s.ready()
		}
	})
	if err := errors.Join(err, exited); err != nil {
		tb.Fatalf("testserver: %s did not start: %v\n%s", s.command(), err, s.Log())
	}
}

func (s *Server) signal(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		return fmt.Errorf("the server at %s is not running", s.Addr)
	}
	return exec.Command("sh", "-c", s.signalScript(s.running.pid, name)).Run()
}

func (s *Server) end(signal string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.running
	if p == nil {
		return nil
	}
	select {
	case <-p.exited:
	default:
		// A paused server must wake to act on the signal. The script fails if
		// the server is gone by then.
		_ = exec.Command("sh", "-c", s.signalScript(p.pid, signal, "CONT")).Run()
	}
	select {
	case <-p.exited:
	case <-time.After(waitLimit):
		return fmt.Errorf("the server at %s ignored SIG%s\n%s", s.Addr, signal, s.Log())
	}
	s.running = nil
	return p.killer.cancel()
}

// signalScript is shell text, so that an exit hook can run it too.
func (s *Server) signalScript(pid int, signals ...string) (script string) {
	for _, signal := range signals {
		script += fmt.Sprintf("kill -s %s -- -%d\n", signal, pid)
		if s.forks && (signal == "STOP" || signal == "CONT") {
			script += fmt.Sprintf("pkill -%s -P %d\n", signal, pid) // the server's children have left its process group
		}
	}
	return script
}
