package main

import (
	"errors"
	"flag"
	"io"
	"slices"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/driver/printable"
)

var errOperands = errors.New("wrong operands")

// operands are the arguments that are not flags, on either side of the first "--".
type operands struct{ before, after []string }

func newFlagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("lockctl", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

// parseOperands accepts flags after operands too, as people type them.
func parseOperands(flags *flag.FlagSet, args []string) (o operands, err error) {
	if i := slices.Index(args, "--"); i >= 0 {
		args, o.after = args[:i], args[i+1:]
	}
	for {
		if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
			return o, err
		}
		o.before, args = append(o.before, flags.Arg(0)), flags.Args()[1:]
	}
}

func (o operands) all() []string { return slices.Concat(o.before, o.after) }

// key returns the first of exactly n operands, as a key.
func (o operands) key(n int) (string, error) {
	all := o.all()
	if len(all) != n {
		return "", errOperands
	}
	return parseKey(all[0])
}

// parseKey reads a key as it is, or as lockctl prints it.
func parseKey(text string) (string, error) {
	key := printable.Parse(text)
	if key == "" || len(key) > driver.MaxKeyLen {
		return "", usageErrorf("a key has 1 to %d bytes, and this one has %d", driver.MaxKeyLen, len(key))
	}
	return key, nil
}
