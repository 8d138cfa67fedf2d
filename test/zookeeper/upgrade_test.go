package zookeeper_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/test/released"
)

// startOldInstance returns a function that gives the last release a command, and the channel of its results.
func (s *site) startOldInstance() (send func(command string), results <-chan error) {
	cmd := exec.Command(released.Build(s, "testdata/released"), s.addrs[0], s.root)
	cmd.Stderr = os.Stderr
	commands, errIn := cmd.StdinPipe()
	output, errOut := cmd.StdoutPipe()
	must(s, errors.Join(errIn, errOut, cmd.Start()))
	s.Cleanup(func() { must(s, errors.Join(commands.Close(), cmd.Wait())) })
	answers := make(chan error, 1)
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if lines.Text() == "<nil>" {
				answers <- nil
			} else {
				answers <- errors.New(lines.Text())
			}
		}
	}()
	return func(command string) {
		_, err := fmt.Fprintln(commands, command)
		must(s, err)
	}, answers
}

func TestLastReleaseSharesAKeyWithThisOne(t *testing.T) {
	s := newSite(t)
	send, results := s.startOldInstance()
	do := func(command string) {
		t.Helper()
		send(command)
		s.wantGrant(results)
	}
	store := s.store()

	do("write")
	for _, mode := range []driver.Mode{driver.Write, driver.Read, driver.Permit} {
		wantErr(t, s.try(store, "k", mode), driver.ErrBusy)
		claim, granted := s.enqueue(store, "k", mode)
		do("release")
		s.wantGrant(granted)

		send("write")
		eventually(t, "the old writer is queued", func() bool { return len(s.children("k")) == 2 })
		time.Sleep(200 * time.Millisecond)
		if len(results) > 0 {
			t.Fatalf("beside a holder of the mode %v, the old writer got %v", mode, <-results)
		}
		s.release(claim)
		s.wantGrant(results)
	}
	do("release")

	s.permit(store)
	do("read")
	wantErr(t, s.try(store, "k", driver.Permit), driver.ErrBusy) // a reader counts as a holder
	do("release")
}
