//go:build go1.26

package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// RunRecords checks a store of idempotency records, first by itself and then
// through package idempotency. The cases mostly wait, so they run side by side,
// and each calls open once. They may all be given the same store, since each
// has keys of its own.
//
// locks may be the same value as records, or any store that passes the suite
// for locks.
func RunRecords(t *testing.T, open func(*testing.T) (locks driver.Store, records driver.Records)) {
	runRecords(t, open, func(t *testing.T, run func(*testing.T)) { run(t) })
}

// RunRecordsOnFakeClock is [RunRecords] for a store that suits [Harness.FakeClock].
// Each call of open must make a new store.
func RunRecordsOnFakeClock(t *testing.T, open func(*testing.T) (locks driver.Store, records driver.Records)) {
	runRecords(t, open, onFakeClock)
}

func runRecords(t *testing.T, open func(*testing.T) (driver.Store, driver.Records), onClock func(*testing.T, func(*testing.T))) {
	var running sync.WaitGroup
	defer running.Wait()
	for name, run := range map[string]func(recordsCase){
		"SwapComparesAttemptAndState": recordsCase.swapComparesAttemptAndState,
		"SwapIsSafeToRepeat":          recordsCase.swapIsSafeToRepeat,
		"OneOfManySwapsWins":          recordsCase.oneOfManySwapsWins,
		"FieldsSurvive":               recordsCase.fieldsSurvive,
		"SimilarKeysAreSeparate":      recordsCase.similarKeysAreSeparate,
		"RecordsExpire":               recordsCase.recordsExpire,
		"ListingHasEveryRecord":       recordsCase.listingHasEveryRecord,
		"RecordFollowsItsTransaction": recordsCase.recordFollowsItsTransaction,

		"MethodsReplayTheirOwnResults":  recordsCase.methodsReplayTheirOwnResults,
		"UnusableKeysAreRefused":        recordsCase.unusableKeysAreRefused,
		"BodyChangesItsArgument":        recordsCase.bodyChangesItsArgument,
		"DuplicatesWaitOutALongBody":    recordsCase.duplicatesWaitOutALongBody,
		"DuplicatesThatFoundNoRecord":   recordsCase.duplicatesThatFoundNoRecord,
		"PausedHolderCannotOverwrite":   recordsCase.pausedHolderCannotOverwrite,
		"AwkwardResultsReplayEqual":     recordsCase.awkwardResultsReplayEqual,
		"RequestTypeGainsAField":        recordsCase.requestTypeGainsAField,
		"TimeoutLeavesOutcomeUnknown":   recordsCase.timeoutLeavesOutcomeUnknown,
		"OversizedResultIsNotRunAgain":  recordsCase.oversizedResultIsNotRunAgain,
		"TicketServesOneOfManyRequests": recordsCase.ticketServesOneOfManyRequests,
	} {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				onClock(t, func(t *testing.T) {
					locks, records := open(t)
					run(recordsCase{T: t, locks: locks, records: records, prefix: rand.Text()[:10] + ":"})
				})
			})
		})
	}
}

type recordsCase struct {
	*testing.T
	locks   driver.Store
	records driver.Records
	prefix  string // of every key
}

func (c recordsCase) record(key, attempt string, state driver.State) driver.Record {
	return driver.Record{Key: c.prefix + key, Revision: driver.Revision{Attempt: attempt, State: state}}
}

func (c recordsCase) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c recordsCase) read(key string) driver.Record {
	c.Helper()
	record, err := c.records.Record(c.Context(), key)
	c.must(err)
	return record
}

// swap checks both what a swap answers and what it leaves.
func (c recordsCase) swap(from driver.Revision, next driver.Record, keep time.Duration, want driver.Revision) {
	c.Helper()
	answer, err := c.records.SwapRecord(c.Context(), from, next, keep)
	c.must(err)
	if left := c.read(next.Key); answer.Revision != want || left.Revision != want {
		c.Fatalf("a swap from %v to %v answered %v and left %v, want %v", from, next.Revision, answer.Revision, left.Revision, want)
	}
}

func (c recordsCase) create(record driver.Record, keep time.Duration) {
	c.Helper()
	c.swap(driver.Revision{}, record, keep, record.Revision)
}

func (c recordsCase) swapComparesAttemptAndState() {
	var none driver.Revision
	first, done := c.record("k", "a", driver.Processing), c.record("k", "a", driver.Succeeded)
	other, deletion := c.record("k", "A", driver.Processing), c.record("k", "", driver.Absent)

	c.swap(first.Revision, done, 0, none)
	c.create(first, 0)
	c.swap(none, other, 0, first.Revision)
	c.swap(other.Revision, done, 0, first.Revision)
	c.swap(done.Revision, other, 0, first.Revision)
	c.swap(other.Revision, deletion, 0, first.Revision)
	c.swap(first.Revision, done, 0, done.Revision)
	c.swap(done.Revision, deletion, 0, none)
	c.create(other, 0)
}

func (c recordsCase) swapIsSafeToRepeat() {
	first, done := c.record("k", "a", driver.Processing), c.record("k", "a", driver.Succeeded)
	c.create(first, 0)
	c.create(first, 0)
	c.swap(first.Revision, done, time.Hour, done.Revision)
	c.swap(first.Revision, done, time.Hour, done.Revision)
	c.swap(driver.Revision{}, first, 0, done.Revision)
}

func (c recordsCase) oneOfManySwapsWins() {
	var from driver.Revision
	for round := range 5 {
		var wins atomic.Int32
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() {
				next := c.record("k", fmt.Sprint(round, "/", i), driver.Processing)
				answer, err := c.records.SwapRecord(c.Context(), from, next, 0)
				if err != nil {
					c.Error(err)
				} else if answer.Revision == next.Revision {
					wins.Add(1)
				}
			})
		}
		all.Wait()
		if wins.Load() != 1 {
			c.Fatalf("%d swaps from %v won", wins.Load(), from)
		}
		from = c.read(c.prefix + "k").Revision
	}
}

func (c recordsCase) fieldsSurvive() {
	want := c.record("k", strings.Repeat("a", 64), driver.Succeeded)
	want.Name = `订单.Pay "'\`
	want.Fingerprint = []byte{0, 0xff, '\'', 0}
	want.Result = make([]byte, driver.MaxResultLen)
	_, _ = rand.Read(want.Result) // never fails
	c.create(want, time.Hour)

	refused, err := c.records.SwapRecord(c.Context(), driver.Revision{}, c.record("k", "b", driver.Processing), 0)
	c.must(err)
	for _, got := range []driver.Record{c.read(want.Key), refused} {
		if got.Key != want.Key || got.Name != want.Name || !bytes.Equal(got.Fingerprint, want.Fingerprint) || !bytes.Equal(got.Result, want.Result) {
			c.Errorf("got key %q, name %q, fingerprint %x and %d bytes of result", got.Key, got.Name, got.Fingerprint, len(got.Result))
		}
		if age := time.Since(got.Updated); age.Abs() > 10*time.Minute {
			c.Errorf("a new record was updated %v ago", age)
		}
	}

	bare := c.record("k", "b", driver.Failed)
	c.swap(want.Revision, bare, time.Hour, bare.Revision)
	if got := c.read(bare.Key); got.Name != "" || len(got.Fingerprint)+len(got.Result) > 0 {
		c.Error("fields of the old record show through the new one")
	}
}

func (c recordsCase) similarKeysAreSeparate() {
	long := strings.Repeat("x", driver.MaxKeyLen-len(c.prefix)-1)
	keys := []string{"a", "A", "a ", "a\x00", "a/..", `a'"`, "*", "{a}", "{", "订单", "\xff", "\xfe", long + "1", long + "2"}
	for i, key := range keys {
		c.create(c.record(key, strconv.Itoa(i), driver.Unknown), 0)
	}
	listed := c.list()
	for i, key := range keys {
		if got := listed[c.prefix+key].Attempt; got != strconv.Itoa(i) {
			c.Errorf("key %.20q is listed with attempt %q, want %d", key, got, i)
		}
	}
}

func (c recordsCase) recordsExpire() {
	const keep = 2 * time.Second
	extended, brief := c.record("extended", "a", driver.Failed), c.record("brief", "a", driver.Succeeded)
	forever := c.record("extended", "b", driver.Unknown)
	c.create(extended, keep)
	c.swap(extended.Revision, forever, 0, forever.Revision)
	start := time.Now()
	c.create(brief, keep)

	for c.read(brief.Key).State != driver.Absent {
		if time.Since(start) > 15*keep {
			c.Fatal("the record did not expire")
		}
		time.Sleep(keep / 10)
	}
	if lasted := time.Since(start); lasted < keep*9/10 {
		c.Errorf("a record kept for %v lasted %v", keep, lasted)
	}
	if listed := c.list(); len(listed) != 1 || listed[forever.Key].Revision != forever.Revision {
		c.Errorf("the listing is %v, want only the record that lost its expiry", listed)
	}
	next := c.record("brief", "b", driver.Processing)
	c.swap(brief.Revision, next, 0, driver.Revision{})
	c.create(next, 0)
}

// list returns this case's records by key.
func (c recordsCase) list() map[string]driver.Record {
	c.Helper()
	all := map[string]driver.Record{}
	for record, err := range c.records.AllRecords(c.Context()) {
		c.must(err)
		if strings.HasPrefix(record.Key, c.prefix) {
			all[record.Key] = record
		}
	}
	return all
}

func (c recordsCase) listingHasEveryRecord() {
	const count = 1100 // more than a page
	for i := range count {
		record := c.record(strconv.Itoa(i), "a", driver.Unknown)
		record.Name = "Pay"
		_, err := c.records.SwapRecord(c.Context(), driver.Revision{}, record, 0)
		c.must(err)
	}
	listed := c.list()
	if len(listed) != count {
		c.Errorf("%d of %d records are listed", len(listed), count)
	}
	if got := listed[c.prefix+"7"]; got.Name != "Pay" || got.State != driver.Unknown || got.Updated.IsZero() {
		c.Errorf("a record is listed as %+v", got)
	}
	for range c.records.AllRecords(c.Context()) {
		break // an iterator that went on would panic
	}
}

func (c recordsCase) recordFollowsItsTransaction() {
	transactor, ok := c.records.(driver.Transactor)
	if !ok {
		c.Skip("the store is not a driver.Transactor")
	}
	record := c.record("k", "a", driver.Succeeded)
	for _, outcome := range []error{errors.New("roll back"), nil} {
		err := transactor.Transact(c.Context(), driver.TxRequest{Keys: []string{record.Key}}, func(ctx context.Context) error {
			_, err := c.records.SwapRecord(ctx, driver.Revision{}, record, 0)
			return errors.Join(err, outcome)
		})
		if !errors.Is(err, outcome) {
			c.Fatalf("the transaction returned %v, want %v", err, outcome)
		}
		if state := c.read(record.Key).State; (state == driver.Succeeded) != (outcome == nil) {
			c.Fatalf("the record is %q after a transaction that returned %v", state, outcome)
		}
	}
}
