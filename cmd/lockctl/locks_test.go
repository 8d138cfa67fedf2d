package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestListPutsTheOldestFirstAndFilters(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	lockctl(t, 0, url, "-json", "list").says(`"holders":[]`)
	m := newManager(t, store)
	for _, key := range []string{"order:2", "stock:9", "order:1"} {
		hold(t, m, key, lock.Write)
		// Each page of a listing is read at its own moment, so ages compare only
		// if they differ by more than the listing takes.
		time.Sleep(time.Second)
	}
	keys := func(args ...string) string {
		table := lockctl(t, 0, url, append([]string{"list"}, args...)...).stdout.String()
		return strings.Join(regexp.MustCompile(`(?m)^\S+`).FindAllString(table, -1), " ")
	}
	for _, c := range [][2]string{
		{keys(), "KEY order:2 stock:9 order:1"},
		{keys("order:", "-older=1ms"), "KEY order:2 order:1"},
		{keys("-older=1h"), "KEY"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
	lockctl(t, exitNotDone, url, "show", "--", "-free").says("nobody holds -free")
}

func TestAJavaHolderIsShownWithWhatIsKnown(t *testing.T) {
	t.Parallel()
	const owner = "0b7e7dee-87b4-4c3e-9d0f-2d6f6f1a1c55:42"
	server := sharedRedis(t)
	client := server.Client(t)
	check(t, client.HSet(t.Context(), "lock:java", owner, 1).Err())
	check(t, client.Expire(t.Context(), "lock:java", time.Hour).Err())
	table := lockctl(t, 0, "redis://"+server.Addr, "show", "java").stdout.String()
	if !regexp.MustCompile(`(?m)^java +write +- +- +- +- +\w+s +0 +` + owner + `$`).MatchString(table) {
		t.Errorf("got\n%s", table)
	}
}

func TestReleaseNeedsAYes(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	held := hold(t, newManager(t, store), "k", lock.Write)
	for _, answer := range []string{"", "\n", "no\n", "yesterday\n"} {
		start(t, url, "release", "k").answer(answer).exits(exitNotDone).says("nothing was changed")
	}
	var err error
	held.Release(&err)
	check(t, err)
}

func TestReleaseSparesAHolderThatCameAfterTheQuestion(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	m := newManager(t, store)
	first := hold(t, m, "k", lock.Write)
	owner := lockctl(t, 0, url, "show", "k", "-json").result().Holders[0].Owner
	asking := start(t, url, "release", "k").awaits("[y/N]")
	first.Release(nil)
	second := hold(t, m, "k", lock.Write)

	asking.answer("y\n").exits(exitNotDone).says("nothing was released")
	lockctl(t, exitNotDone, url, "release", "k", "-yes", "-owner", owner).says("nothing was released")
	var err error
	second.Release(&err)
	check(t, err)
}

func TestReleaseOneOfTwoReaders(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	hold(t, newManager(t, store), "k", lock.Read)
	hold(t, newManager(t, store), "k", lock.Read)
	readers := lockctl(t, 0, url, "show", "k", "-json").result().Holders
	lockctl(t, exitUsage, url, "release", "k").says("2 owners hold k")
	lockctl(t, 0, url, "release", "k", "-json", "-yes", "-owner", readers[0].Owner).says(readers[0].Owner)
	left := lockctl(t, 0, url, "show", "k", "-json").result().Holders
	if len(left) != 1 || left[0].Owner != readers[1].Owner || left[0].Mode != "read" {
		t.Errorf("left: %+v", left)
	}
}

// Redis serves others between any two commands, so what counts is that no one
// command does much.
func TestListingManyKeysDoesNotBlockRedis(t *testing.T) {
	t.Parallel()
	const keys = 100_000
	server := testserver.StartRedis(t)
	client := server.Client(t)
	model, err := newManager(t, redisstore.New(client)).Acquire(t.Context(), lock.Call{Name: "N", Key: "k:1", Wait: testTimeout, Lease: time.Hour})
	check(t, err)
	defer model.Release(nil)
	check(t, client.Eval(t.Context(), `for i = 2, ARGV[1] do redis.call('COPY', KEYS[1], 'lock:k:' .. i) end return 0`, []string{"lock:k:1"}, keys).Err())
	check(t, client.ConfigResetStat(t.Context()).Err())

	if n := strings.Count(lockctl(t, 0, "redis://"+server.Addr, "list").stdout.String(), "\nk:"); n != keys {
		t.Errorf("%d keys were listed, want %d", n, keys)
	}
	stats, err := client.Info(t.Context(), "commandstats").Result()
	check(t, err)
	if blocking := regexp.MustCompile(`cmdstat_(keys|eval|evalsha|multi):`).FindString(stats); blocking != "" {
		t.Errorf("the listing used %s", blocking)
	}
	scans := regexp.MustCompile(`cmdstat_scan:calls=(\d+)`).FindStringSubmatch(stats)
	if scans == nil {
		t.Fatalf("no SCAN in\n%s", stats)
	}
	if n, _ := strconv.Atoi(scans[1]); n < keys/1000 {
		t.Errorf("%d scans, so more than 1,000 keys in each", n)
	}
}
