package sql_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

const (
	folderVariable = "SQLSTORE_TEST_FOLDER"
	increments     = 15
)

// child starts the running test again, in a process that shares a folder.
func child(t *testing.T, folder string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), folderVariable+"="+folder)
	return cmd
}

// plainSQLite opens a file as a first-time user would: no WAL, no busy_timeout.
func plainSQLite(t *testing.T, folder string) *sqlstore.Store {
	store := database{sqlstore.SQLite, "file:" + filepath.Join(folder, "locks.db") + "?mode=rwc"}.store(t, client{})
	must(t, store.Migrate(t.Context()))
	return store
}

func TestSQLiteExcludesOtherProcesses(t *testing.T) {
	t.Parallel()
	if folder := os.Getenv(folderVariable); folder != "" {
		m := newManager(t, plainSQLite(t, folder))
		for range increments {
			must(t, m.Do(t.Context(), "counter", func(ctx context.Context) error { return increment(ctx, folder) }, lock.Wait(patience)))
		}
		return
	}

	const processes = 3
	folder := t.TempDir()
	must(t, os.WriteFile(filepath.Join(folder, "counter"), []byte("0 0"), 0o600))
	done := make(chan error)
	for range processes {
		go func() {
			output, err := child(t, folder).CombinedOutput()
			if err != nil {
				err = fmt.Errorf("%w\n%s", err, output)
			}
			done <- err
		}()
	}
	for range processes {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
	if count, _, err := readCounter(folder); err != nil || count != processes*increments {
		t.Errorf("the counter is %d (error %v), want %d", count, err, processes*increments)
	}
}

func readCounter(folder string) (count int, token int64, err error) {
	text, err := os.ReadFile(filepath.Join(folder, "counter"))
	if err == nil {
		_, err = fmt.Sscan(string(text), &count, &token)
	}
	return count, token, err
}

// increment loses updates unless it runs alone.
func increment(ctx context.Context, folder string) error {
	count, last, err := readCounter(folder)
	if err != nil {
		return err
	}
	token, _ := lock.FencingToken(ctx)
	if token <= last {
		return fmt.Errorf("token %d follows %d", token, last)
	}
	time.Sleep(10 * time.Millisecond)
	return os.WriteFile(filepath.Join(folder, "counter"), []byte(strconv.Itoa(count+1)+" "+strconv.FormatInt(token, 10)), 0o600)
}

func TestSQLiteFreesTheKeyOfAKilledProcess(t *testing.T) {
	t.Parallel()
	if folder := os.Getenv(folderVariable); folder != "" {
		m := newManager(t, plainSQLite(t, folder), lock.WithWatchdogLease(4*time.Second))
		must(t, m.Do(t.Context(), "k", func(context.Context) error {
			fmt.Println("holding")
			time.Sleep(time.Minute)
			return nil
		}, lock.Wait(patience)))
		return
	}

	folder := t.TempDir()
	store, holder := plainSQLite(t, folder), child(t, folder)
	output, err := holder.StdoutPipe()
	must(t, err)
	must(t, holder.Start())
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "holding\n" {
		t.Fatalf("the holder said %q", line)
	}
	if state := inspect(t, store, "k"); len(state.Holders) != 1 || state.Holders[0].PID != holder.Process.Pid {
		t.Fatalf("the lock is %+v, want it held by process %d", state, holder.Process.Pid)
	}
	must(t, holder.Process.Kill())
	_ = holder.Wait() // reports the kill
	take(t, store, request("k"))
}
