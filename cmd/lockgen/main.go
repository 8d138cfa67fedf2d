// Lockgen writes the wrappers that //lock: directives ask for.
//
// Usage:
//
//	lockgen [-check] [-tags LIST] [-header FILE] [packages]
//
// With no packages it works on the one in the current folder, which suits
//
//	//go:generate lockgen
//
// It exits with 1 if it found a problem or could not finish, and with 2 on bad usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/lockgen/lockgen/generator"
)

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("lockgen", flag.ContinueOnError)
	check := flags.Bool("check", false, "write nothing; also report stale output, unused wrappers and bypasses in other packages")
	tags := flags.String("tags", "", "a comma-separated `list` of build tags")
	var header []byte
	flags.Func("header", "a `file` whose text begins the output, such as a licence", func(name string) (err error) {
		header, err = os.ReadFile(name)
		return err
	})
	version := flags.Bool("version", false, "print the version")
	flags.SetOutput(io.Discard)
	switch err := parse(flags, args); {
	case errors.Is(err, flag.ErrHelp):
		usage(stdout, flags)
		return 0
	case err != nil:
		fmt.Fprintf(stderr, "lockgen: %v; see lockgen -h\n", err)
		return 2
	case *version:
		fmt.Fprintln(stdout, "lockgen", moduleVersion())
		return 0
	}

	work := generator.Generate
	if *check {
		work = generator.Check
	}
	config := generator.Config{Patterns: flags.Args(), Tags: strings.Fields(strings.ReplaceAll(*tags, ",", " ")), Header: string(header)}
	findings, err := work(context.Background(), config)
	if err != nil {
		fmt.Fprintln(stderr, "lockgen:", strings.TrimSpace(err.Error()))
		return 1
	}
	for _, finding := range findings {
		finding.Position.Filename = relative(finding.Position.Filename)
		fmt.Fprintln(stderr, finding)
	}
	return min(len(findings), 1)
}

// parse parses the flags, and refuses one that follows a package. Package flag would not
// read the -check in "lockgen ./... -check".
func parse(flags *flag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil {
		return err
	}
	for _, arg := range flags.Args() {
		if strings.HasPrefix(arg, "-") {
			return fmt.Errorf("%s must come before the packages", arg)
		}
	}
	return nil
}

func usage(w io.Writer, flags *flag.FlagSet) {
	fmt.Fprint(w, `Usage: lockgen [flags] [packages]

Writes lock_gen.go for the //lock: directives of each package (by default, the current one):

  //lock:key="order:"+orderId wait=3s fail="busy"
  func (s *OrderService) CreateOrder(ctx context.Context, orderId string) (*Order, error)

Flags:
`)
	flags.SetOutput(w)
	flags.PrintDefaults()
	fmt.Fprintln(w, "\nOptions of a directive:")
	for _, option := range generator.Options() {
		fmt.Fprintf(w, "  %s=%s\n    \t%s", option.Name, option.Value, option.Meaning)
		if option.Default != "" {
			fmt.Fprintf(w, " (default %s)", option.Default)
		}
		fmt.Fprintln(w)
	}
}

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "(unknown)"
}

// relative shortens a path within the current folder.
func relative(path string) string {
	dir, _ := os.Getwd()
	if short, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(short) {
		return short
	}
	return path
}
