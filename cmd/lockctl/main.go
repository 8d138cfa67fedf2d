// Lockctl shows and releases the locks in a store, resolves idempotency records
// whose outcome is unknown, and runs programs under a lock.
//
// Run lockctl -h for its commands, or see docs/lockctl.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/lockgen/lockgen/cmd/lockctl/internal/child"
)

func main() {
	child.RunIfKiller()
	logging.Disable() // go-redis would log each failed dial, and lockctl reports the failure itself
	os.Exit(report(dispatch(context.Background(), os.Args[1:])))
}

// A command declares its flags, and returns what to run once they are parsed.
type command struct {
	name, operands, summary string
	declare                 func(*flag.FlagSet, *app) action
}

type action func(context.Context, operands) error

var commands = []command{
	{"list", "[PREFIX]", "list the held keys, the oldest first", declareList},
	{"show", "KEY", "show who holds a key", declareShow},
	{"release", "KEY", "take a key away from the holder that is shown", declareRelease},
	{"records", "[KEY]", "list the records that have no outcome, or check one", declareRecords},
	{"resolve", "KEY done|not-done", "say whether an attempt with an unknown outcome had its effect", declareResolve},
	{"run", "KEY -- COMMAND...", "hold a key while a program runs, and stop it on a loss", declareRun},
}

const usageFooter = `
The store is given by -url or $LOCKCTL_URL:
  redis://:PASSWORD@HOST:6379/0?prefix=lock:     (rediss:// for TLS)
  redis+sentinel://HOST:26379?master_name=NAME&addr=HOST2:26379
  redis+cluster://HOST:6379?addr=HOST2:6379
  postgres://USER:PASSWORD@HOST/DATABASE
  mysql://USER:PASSWORD@HOST/DATABASE
  sqlite:PATH
  zk://HOST:2181,HOST2:2181/ROOT
  etcd://USER:PASSWORD@HOST:2379,HOST2:2379?prefix=/lockgen/

Exit status: 0 done, 1 not found or not done, 64 bad usage, 69 store unavailable,
75 busy, 76 lock lost, 78 store set up wrongly. run also exits with 126 if it cannot
start the program, 127 if it cannot find it, 128+N if signal N ended the program or
the wait, and otherwise with the program's own status.

lockctl COMMAND -h lists a command's flags.
`

func printUsage() {
	fmt.Print("Usage: lockctl COMMAND [flags] [operands]\n\n")
	for _, c := range commands {
		fmt.Printf("  %-27s %s\n", c.name+" "+c.operands, c.summary)
	}
	fmt.Print(usageFooter)
}

func dispatch(ctx context.Context, args []string) error {
	a := new(app)
	defer a.close()
	flags := newFlagSet()
	a.declareFlags(flags)
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp), err == nil && flags.Arg(0) == "help":
		printUsage()
		return nil
	case err != nil:
		return usageErrorf("%v; see lockctl -h", err)
	}

	i := slices.IndexFunc(commands, func(c command) bool { return c.name == flags.Arg(0) })
	if i < 0 {
		// Do not print the unknown word: it may be a URL with a password, given without -url.
		var names []string
		for _, c := range commands {
			names = append(names, c.name)
		}
		return usageErrorf("the command must be one of %s; see lockctl -h", strings.Join(names, ", "))
	}
	c := commands[i]
	run := c.declare(flags, a)
	operands, err := parseOperands(flags, flags.Args()[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Printf("Usage: lockctl %s [flags] %s\n\nTo %s.\n\n", c.name, c.operands, c.summary)
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return nil
	case err != nil:
		return usageErrorf("%v; see lockctl %s -h", err, c.name)
	}
	err = run(ctx, operands)
	if errors.Is(err, errOperands) {
		return usageErrorf("usage: lockctl %s [flags] %s", c.name, c.operands)
	}
	return err
}
