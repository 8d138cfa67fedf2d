package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"
)

const redissonJars = "redisson/target/lib"

// startRedisson starts a JVM that runs workloads, if make bench found Java and
// fetched the jars.
func startRedisson(tb testing.TB) []contender {
	if _, err := os.Stat(redissonJars); err != nil {
		tb.Log("Redisson is left out: make bench fetches it where Java and Maven are installed")
		return nil
	}
	java := exec.Command("java", "-cp", redissonJars+"/*", "redisson/Workloads.java")
	requests, err := java.StdinPipe()
	check(tb, err)
	replies, err := java.StdoutPipe()
	check(tb, err)
	// Java compiles its program for some seconds. It starts in its own turn, or that would slow the others.
	start := sync.OnceValue(java.Start)
	tb.Cleanup(func() {
		if java.Process != nil {
			_ = java.Process.Kill()
			_ = java.Wait()
		}
	})

	decoder := json.NewDecoder(replies)
	return []contender{{name: "Redisson", measure: func(tb testing.TB, w workload, addr string, d time.Duration) (r result) {
		check(tb, start())
		fmt.Fprintln(requests, addr, w.instances, w.callers, w.hot, int64(w.body), int64(d))
		check(tb, decoder.Decode(&r))
		return r
	}}}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
