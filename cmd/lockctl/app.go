package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lockgen/lockgen/cmd/lockctl/internal/storeurl"
	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// shutdownTimeout is how long a release that has failed is retried before exit.
const shutdownTimeout = 3 * time.Second

// An app has the flags that all commands share, and what they have opened.
type app struct {
	url, recordsURL string
	json            bool

	closers []func()
}

func (a *app) declareFlags(flags *flag.FlagSet) {
	// The flags do not default to the environment, because -h would print the password.
	flags.StringVar(&a.url, "url", "", "the `URL` of the locks' store; prefer $LOCKCTL_URL, which ps does not show")
	flags.StringVar(&a.recordsURL, "records-url", "", "the `URL` of the records' store, if it is another; or $LOCKCTL_RECORDS_URL")
	flags.BoolVar(&a.json, "json", false, "print JSON in place of a table")
}

func (a *app) openLocks() (storeurl.Locks, error) {
	address := cmp.Or(a.url, os.Getenv("LOCKCTL_URL"))
	if address == "" {
		return nil, usageErrorf("no store: give -url or set LOCKCTL_URL, for instance to redis://localhost:6379")
	}
	return a.open(address)
}

func (a *app) open(address string) (storeurl.Locks, error) {
	store, closer, err := storeurl.Open(address)
	if errors.Is(err, storeurl.ErrLogin) {
		return nil, err
	}
	if err != nil {
		return nil, usageErrorf("%v", err)
	}
	a.closers = append(a.closers, func() { _ = closer.Close() })
	return store, nil
}

func (a *app) openManager(opts ...lock.Option) (*lock.Manager, error) {
	store, err := a.openLocks()
	if err != nil {
		return nil, err
	}
	return a.newManager(store, opts...), nil
}

func (a *app) newManager(store driver.Store, opts ...lock.Option) *lock.Manager {
	// What the manager would log comes back as an error, and is printed once.
	m := lock.NewManager(store, append(opts, lock.WithLogger(slog.New(slog.DiscardHandler)))...)
	a.closers = append(a.closers, func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if err := m.Shutdown(ctx); err != nil {
			warn("the store did not confirm a release, so the key may stay taken until its lease ends")
		}
	})
	return m
}

// openRecords returns a manager that also has the service's records.
func (a *app) openRecords() (*lock.Manager, error) {
	store, err := a.openLocks()
	if err != nil {
		return nil, err
	}
	recordStore := store
	if address := cmp.Or(a.recordsURL, os.Getenv("LOCKCTL_RECORDS_URL")); address != "" {
		if recordStore, err = a.open(address); err != nil {
			return nil, err
		}
	}
	records, ok := recordStore.(driver.Records)
	if !ok {
		return nil, usageErrorf("this store keeps no records: give the store that does as -records-url")
	}
	return a.newManager(store, lock.WithRecords(records)), nil
}

func (a *app) close() {
	for _, closer := range slices.Backward(a.closers) {
		closer()
	}
}

// confirm shows v and asks the question on standard error, so that standard
// output has only the command's result.
func confirm(v view, question string) error {
	if err := writeTable(os.Stderr, v.rows()); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "\n%s [y/N] ", question)
	answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
	if err == io.EOF {
		fmt.Fprintln(os.Stderr)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return exitErrorf(exitNotDone, "not confirmed, so nothing was changed")
	}
	return nil
}
