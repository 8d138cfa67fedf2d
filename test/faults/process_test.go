//go:build unix

package faults_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lockgen/lockgen/test/faults/workload"
)

// waitLimit bounds every wait. It is long because it only matters on a machine
// that is overloaded.
const waitLimit = 2 * time.Minute

// buildWorker builds the worker, with the race detector if this test has it.
func buildWorker(t *testing.T, flags ...string) string {
	t.Helper()
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	program := filepath.Join(t.TempDir(), "worker")
	args := slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", program}, flags, []string{"./worker"})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Fatalf("building the worker: %v\n%s", err, out)
	}
	return program
}

// A process is one run of the worker.
type process struct {
	number  int
	cmd     *exec.Cmd
	orders  io.Writer
	output  *os.File
	answers *json.Decoder
}

func startProcess(program string, config workload.Config, stderr io.Writer) (*process, error) {
	argument, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, string(argument))
	// On one thread a stall stops the whole process, so the recorder sees each one.
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1", "GORACE=halt_on_error=1")
	// Should the test die, the system hangs up on a stopped process in a group of its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stderr = stderr
	orders, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	return &process{config.Process, cmd, orders, output.(*os.File), json.NewDecoder(output)}, cmd.Start()
}

func (p *process) ask(order workload.Order) (answer workload.Answer, err error) {
	_, err = fmt.Fprintln(p.orders, order)
	if err = errors.Join(err, p.output.SetReadDeadline(time.Now().Add(waitLimit))); err == nil {
		err = p.answers.Decode(&answer)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // so that it prints where it hangs
		_ = p.cmd.Wait()
	}
	if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil {
		return answer, fmt.Errorf("process %d, told to %s: %w", p.number, order, err)
	}
	return answer, nil
}

func (p *process) tell(order workload.Order) error {
	_, err := p.ask(order)
	return err
}

// kill fails if the process had ended by itself.
func (p *process) kill() error {
	if p.cmd.ProcessState != nil {
		return nil
	}
	_ = p.cmd.Process.Kill() // the status says what happened
	err := p.cmd.Wait()
	if p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		return nil
	}
	return errors.Join(fmt.Errorf("process %d crashed", p.number), err)
}

// eventually calls try until it returns nil, and otherwise returns its last error.
func eventually(limit time.Duration, try func() error) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(50 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
