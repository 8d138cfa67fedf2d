package deployments

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/released"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestLastReleaseAndThisCodeExcludeEachOther(t *testing.T) {
	t.Parallel()
	program := released.Build(t, "testdata/counter")
	for name, server := range map[string]*testserver.Redis{
		"lone":                 testserver.StartRedis(t, testserver.RedisVolatile()),
		"evicting, replicated": testserver.StartReplicated(t, 1, volatileLRU).Primary,
	} {
		t.Run(name, func(t *testing.T) {
			needRedis7(t, server, "so did the last release")
			var out strings.Builder
			old := exec.CommandContext(t.Context(), program, server.Addr)
			old.Stdout, old.Stderr = &out, t.Output()
			input, err := old.StdinPipe()
			must(t, err)
			must(t, old.Start())

			p, client, ctx := newProcess(t, redistest.Lone(server)), server.Client(t), t.Context()
			number := func(name string) int {
				n, _ := client.Get(ctx, name).Int() // absent is zero
				return n
			}
			added := 0
			for ; added < 100 || added < 2000 && number("released") < 100; added++ {
				must(t, p.Do(ctx, "counter", func(ctx context.Context) error {
					n := number("n")
					time.Sleep(time.Millisecond)
					return client.Set(ctx, "n", n+1, 0).Err()
				}, lock.Wait(patience)))
				must(t, p.Do(ctx, "counter", func(context.Context) error {
					before := number("n")
					time.Sleep(time.Millisecond)
					if number("n") != before {
						return errors.New("a writer ran beside a reader")
					}
					return nil
				}, lock.Shared(), lock.Wait(patience)))
			}
			must(t, errors.Join(input.Close(), old.Wait()))
			theirs, err := strconv.Atoi(out.String())
			if err != nil || theirs < 100 || number("n") != added+theirs {
				t.Errorf("the two added %d and %q, and the number is %d", added, &out, number("n"))
			}
		})
	}
}
