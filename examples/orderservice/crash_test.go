package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	instances   = 3
	kills       = 12
	clients     = 16
	buyers      = 50
	instalments = 20  // to an order
	instalment  = 100 // cents, a twentieth of a book
	funds       = 1_000_000
)

func TestPaymentsAreChargedOnceThroughCrashes(t *testing.T) {
	payments := 5000
	if testing.Short() {
		payments = 400
	}
	for _, fault := range payThroughCrashes(t, build(t, "."), payments) {
		t.Error(fault)
	}
}

// The control: the lock and the transaction stay, and only the record goes.
func TestPaymentsAreChargedTwiceWithoutTheDirective(t *testing.T) {
	faults := payThroughCrashes(t, build(t, copyWithout(t, `//lock:idempotent="pay:".*\n`)), 200)
	if report := strings.Join(faults, "\n"); !strings.Contains(report, "charged more than once") {
		t.Errorf("the test above would not notice; it found only:\n%s", report)
	}
}

// payThroughCrashes sends each payment three times, twice at once and once
// afterwards, while instances are killed and Redis is flushed. It returns what
// went wrong.
func payThroughCrashes(t *testing.T, program string, payments int) (faults []string) {
	f := startFleet(t, program)
	orders := payments / instalments
	openOrders(f, orders)

	var next, mismatched atomic.Int64
	var paying sync.WaitGroup
	for range clients {
		paying.Go(func() {
			for n := int(next.Add(1)) - 1; n < payments && f.ctx.Err() == nil; n = int(next.Add(1)) - 1 {
				if !payThrice(f, n, n%orders) {
					mismatched.Add(1)
				}
			}
		})
	}
	ctx, stopFlushing := context.WithCancel(f.ctx)
	var flushing sync.WaitGroup
	flushing.Go(func() {
		redis := f.redis.Client(t)
		for sleep(ctx, 300*time.Millisecond) {
			redis.FlushAll(ctx)
		}
	})
	killed := 0
	for ; killed < kills && next.Load() < int64(payments) && ctx.Err() == nil; killed++ {
		for next.Load() < int64((killed+1)*payments/(kills+1)) && sleep(ctx, time.Millisecond) {
		}
		victim := f.instances[rand.N(instances)]
		victim.Kill(t)
		victim.Restart(t)
	}
	paying.Wait()
	stopFlushing()
	flushing.Wait()

	flushes := regexp.MustCompile(`flushall:calls=(\d+)`).FindStringSubmatch(f.redis.Client(t).Info(t.Context(), "commandstats").Val())
	if f.ctx.Err() != nil || flushes == nil || f.retries.Load() == 0 {
		t.Fatalf("the run did not finish, or nothing disturbed it:\n%s", f.instances[0].Log())
	}
	t.Logf("%d payments, %d kills, %s flushes, %d retries", payments, killed, flushes[1], f.retries.Load())
	if n := mismatched.Load(); n > 0 {
		faults = append(faults, fmt.Sprint(n, " payments did not get one receipt three times"))
	}
	return append(faults, audit(t, f.db, payments)...)
}

func buyerOf(order int) string { return fmt.Sprint("buyer", order%buyers) }

func openOrders(f *fleet, orders int) {
	for i := range buyers {
		if _, err := f.db.ExecContext(f.ctx, `INSERT INTO accounts VALUES ($1, $2)`, buyerOf(i), funds); err != nil {
			f.t.Fatal(err)
		}
	}
	for order := range orders {
		ticket := f.post(order, "/tickets", buyerOf(order), "", "")
		form := fmt.Sprintf(`{"id":"%d", "sku":"book", "quantity":1, %s`, order, ticket.body[1:])
		if created := f.post(order+1, "/orders", buyerOf(order), "", form); created.status != http.StatusOK {
			f.t.Fatal(created)
		}
	}
}

func payThrice(f *fleet, payment, order int) (agreed bool) {
	var answers [3]answer
	send := func(i int) {
		answers[i] = f.post(payment+i, fmt.Sprintf("/orders/%d/pay", order), buyerOf(order),
			fmt.Sprint("request", payment), fmt.Sprintf(`{"cents":%d}`, instalment))
	}
	var twin sync.WaitGroup
	twin.Go(func() { send(0) })
	send(1)
	twin.Wait()
	send(2)
	return answers[0].status == http.StatusOK && answers[0] == answers[1] && answers[0] == answers[2]
}

func audit(t *testing.T, db *sql.DB, payments int) (faults []string) {
	for fault, query := range map[string]string{
		"payments were charged more than once": `SELECT COUNT(*) FROM (SELECT 1 FROM payments GROUP BY request_id HAVING COUNT(*) > 1) twice`,
		"payments were never charged":          fmt.Sprintf(`SELECT %d - COUNT(DISTINCT request_id) FROM payments`, payments),
		"orders are not paid exactly": `SELECT COUNT(*) FROM orders o WHERE status <> 'paid' OR paid <> price
			OR paid <> (SELECT SUM(cents) FROM payments WHERE order_id = o.id)`,
		"accounts do not balance": fmt.Sprintf(`SELECT COUNT(*) FROM accounts WHERE name LIKE 'buyer%%'
			AND balance + (SELECT COALESCE(SUM(cents), 0) FROM payments JOIN orders o ON o.id = order_id WHERE buyer = name) <> %d`, funds),
	} {
		var n int
		if err := db.QueryRowContext(t.Context(), query).Scan(&n); err != nil {
			t.Fatal(err)
		}
		if n != 0 {
			faults = append(faults, fmt.Sprint(n, " ", fault))
		}
	}
	return faults
}

func goCommand(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

func build(t *testing.T, dir string) string {
	program := filepath.Join(t.TempDir(), "orderservice")
	goCommand(t, dir, "build", "-buildvcs=false", "-o", program, ".")
	return program
}

// copyWithout makes the service a module of its own, as someone would who
// copies it, deletes the matches of a pattern and generates again.
func copyWithout(t *testing.T, pattern string) string {
	dir := t.TempDir()
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	sources, _ := filepath.Glob("*.*") // the pattern is valid
	for _, name := range append(sources, "../go.mod", "../go.sum") {
		text, err := os.ReadFile(name)
		if err == nil && !strings.HasSuffix(name, "_test.go") {
			err = os.WriteFile(filepath.Join(dir, filepath.Base(name)), regexp.MustCompile(pattern).ReplaceAll(text, nil), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	const lockgen = "github.com/lockgen/lockgen"
	goCommand(t, dir, "mod", "edit", "-module=example.com/shop",
		"-replace="+lockgen+"="+root, "-replace="+lockgen+"/runtime="+root+"/runtime", "-replace="+lockgen+"/test="+root+"/test")
	goCommand(t, dir, "generate", ".")
	return dir
}
