//go:build go1.26

// Package storetest checks that a store keeps the contract of package driver.
//
// A store's test describes it in a [Harness] and calls [Run]. Each case gets an
// empty backend and opens several stores on it, which stand for processes. The
// suite then races them, and stalls, cuts and reorders their traffic.
package storetest

import (
	"cmp"
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A Harness describes a kind of store.
type Harness struct {
	// NewBackend makes an empty place for locks, such as a key prefix or a
	// database. Cases call it concurrently, and must not see each other's keys.
	NewBackend func(t *testing.T) Backend

	// ShortLease is the lease in cases that wait for one to end, 2 s by default.
	// The longest cases take about four times as long.
	ShortLease time.Duration

	// InProcess says that the store dials nothing. The suite then injects its
	// faults between the manager and the store.
	InProcess bool

	// FakeClock runs each case under [synctest.Test], where waiting takes no time
	// and a busy machine makes nothing late. It needs InProcess, and a backend that
	// does no I/O and shares no channel or timer with another case.
	FakeClock bool

	// Sessions says that locks and places in the queue end with the session of
	// their process. See [Client.Lease].
	Sessions bool

	// Burst is how many calls come at once in the case of that name, 20,000 by default.
	Burst int
}

// A Backend is the shared state that the processes of one case use.
type Backend struct {
	// Open returns a store with connections of its own, and closes them in
	// t.Cleanup. A pool should be limited to about 8: many cases run at once.
	Open func(t *testing.T, c Client) driver.Store

	// Leftovers names what the backend still keeps for single keys: holders,
	// queue entries, empty parents. It leaves out what has expired, and marks
	// that block nobody and expire by themselves. Every case must end with
	// none. It may be nil only if the store is a [driver.Inspector].
	Leftovers func(ctx context.Context) ([]string, error)

	// PlantForeign, if set, puts another application's data where the lock for
	// key would go. The function it returns fails if the data has changed.
	PlantForeign func(t *testing.T, key string) (untouched func() error)

	// FillPool, if set, has the application's own work take every connection of
	// the pool that store shares with it, until the function it returns is called.
	FillPool func(t *testing.T, store driver.Store) (empty func())

	// Misconfigured lists set-ups that no retry fixes, such as a wrong password, a
	// certificate that does not verify, or a server that is read-only.
	Misconfigured []Misconfiguration
}

// A Misconfiguration is a store whose every call must be refused.
type Misconfiguration struct {
	Name string
	Open func(t *testing.T, c Client) driver.Store // is called several times
	Fix  string                                    // a word of the advice that the error must give
}

// A Client is what one process opens its store with.
type Client struct {
	// Dial must make every connection of the store.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)

	// Lease is the watchdog lease of the process. A store whose locks end with
	// a session takes it as the session's timeout.
	Lease time.Duration
}

// Run checks a store's locks. Its cases mostly wait, so they run side by side
// whatever the -parallel flag says.
func Run(t *testing.T, h Harness) {
	t.Helper()
	h.run(t, timedCases)
	h.run(t, loadCases) // separately, since they would make the timed cases late
	h.run(t, []testCase{{"BurstGetsItsAnswers", burstGetsItsAnswers}})
}

// RunStarved checks that a process which is short of CPU time runs no fallback.
// It starves the whole test binary, so call it from a test that is not parallel.
func RunStarved(t *testing.T, h Harness) {
	t.Helper()
	h.FakeClock = false // it would never advance
	h.run(t, []testCase{{"NoFallback", starvedProcessRunsNoFallback}})
}

type testCase struct {
	name string
	run  func(*world)
}

func (h Harness) run(t *testing.T, cases []testCase) {
	h.ShortLease = cmp.Or(h.ShortLease, 2*time.Second)
	const atOnce = 20
	slots := make(chan struct{}, atOnce)
	var starting sync.Mutex
	var running sync.WaitGroup
	for _, c := range cases {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(c.name, func(t *testing.T) {
				if h.FakeClock {
					onFakeClock(t, func(t *testing.T) { h.runCase(t, c) })
					return
				}
				// Connecting is the heaviest part, so the cases start one by one.
				starting.Lock()
				time.Sleep(50 * time.Millisecond)
				starting.Unlock()
				h.runCase(t, c)
			})
		})
	}
	running.Wait()
}

func (h Harness) runCase(t *testing.T, c testCase) {
	w := newWorld(t, h)
	c.run(w)
	w.wantNothingLeft()
}

// onFakeClock is [synctest.Test], which by itself would report a skipped case as passed.
func onFakeClock(t *testing.T, run func(*testing.T)) {
	skipped := false
	synctest.Test(t, func(t *testing.T) {
		defer func() { skipped = t.Skipped() }()
		run(t)
	})
	if skipped {
		t.SkipNow()
	}
}

// The slowest come first.
var timedCases = []testCase{
	{"ShortOutageKeepsTheLock", shortOutageKeepsTheLock},
	{"SuccessorOfDeletedKeySurvives", successorOfDeletedKeySurvives},
	{"EndlessWaitLearnsOfSilence", endlessWaitLearnsOfSilence},
	{"FixedLeaseStartsAtTheGrant", fixedLeaseStartsAtTheGrant},
	{"TermStartsBeforeTheRequest", termStartsBeforeTheRequest},
	{"DeadWaitersAreSkipped", deadWaitersAreSkipped},
	{"WaitingWritersAreQuiet", waitersAreQuiet(driver.Write)},
	{"WaitingReadersAreQuiet", waitersAreQuiet(driver.Read)},
	{"WaiterOutlastsItsOwnLease", waiterOutlastsItsOwnLease},
	{"ReadersHaveTheirOwnLeases", readersHaveTheirOwnLeases},
	{"DeadHoldersPermitComesBack", withPermits(deadHoldersPermitComesBack)},
	{"ListKeepsItsKeysWhileItWaits", listKeepsItsKeysWhileItWaits},
	{"HolderLearnsOfLossFirst", holderLearnsOfLossFirst},
	{"OverrunLeaseBetweenProcesses", overrunLease(false)},
	{"OverrunLeaseWithinProcess", overrunLease(true)},
	{"AtLeastKeepsTheKey", atLeastKeepsTheKey},
	{"AtLeastOutlivesTheProcess", atLeastOutlivesTheProcess},
	{"CloseSparesRunningBodies", closeSparesRunningBodies},
	{"WatchdogIgnoresCallersContext", watchdogIgnoresCallersContext},
	{"BodyEndsDuringRenewal", bodyEndsDuringRenewal},
	{"LostReply", lostReply},
	{"LateRequestTakesNothing", lateRequestTakesNothing},
	{"AbandonedGrantIsGivenBack", abandonedGrantIsGivenBack},
	{"CutDuringRelease", cutDuringRelease},
	{"LostNotification", lostNotification},
	{"DeadStoreIsUnavailable", outageIsUnavailable(cut)},
	{"SilentStoreIsUnavailable", outageIsUnavailable(stall)},
	{"SilenceDuringWaitIsNotBusy", silenceDuringWaitIsNotBusy},
	{"CancelInterruptsSilence", cancelInterruptsSilence},
	{"FarStoreRunsNoFallback", farStoreRunsNoFallback},
	{"FullPoolRunsNoFallback", fullPoolRunsNoFallback},
	{"FullPoolDoesNotStretchAWait", fullPoolDoesNotStretchAWait},
	{"MisconfigurationIsRefused", misconfigurationIsRefused},
	{"ClosedPortNamesTheDialError", closedPortNamesTheDialError},
	{"StaleConnectionIsReplaced", staleConnectionIsReplaced},
	{"BatchTakesFreeKeys", batchTakesFreeKeys},
	{"BatchSwapsItsRecord", batchSwapsItsRecord},
	{"BusyKey", busyKey},
	{"CancelledWaiterLeavesTheQueue", cancelledWaiterLeavesTheQueue},
	{"ProcessesAreServedInOrder", processesAreServedInOrder},
	{"ReleaseOnEveryExit", releaseOnEveryExit},
	{"ReentryCostsNothing", reentryCostsNothing},
	{"SimilarKeysAreSeparate", similarKeysAreSeparate},
	{"ForeignDataIsLeftAlone", foreignDataIsLeftAlone},
	{"ReadersShare", readersShare},
	{"WaitingWriterHoldsBackReaders", waitingWriterHoldsBackReaders},
	{"PermitsAreCounted", withPermits(permitsAreCounted)},
	{"PermitsAreServedInOrder", withPermits(permitsAreServedInOrder)},
	{"LeaderIsReplaced", leaderIsReplaced},
	{"NamespacesAreSeparate", namespacesAreSeparate},
	{"ListTakesAllOrNone", listTakesAllOrNone},
	{"OperationsAreSafeToRepeat", operationsAreSafeToRepeat},
	{"LostClaimStaysLost", lostClaimStaysLost},
	{"TokensAreReserved", tokensAreReserved},
	{"InspectorDescribesLocks", inspectorDescribesLocks},
	{"EvictTakesOneOwner", evictTakesOneOwner},
}

var loadCases = []testCase{
	{"ContendersExcludeEachOther", contendersExcludeEachOther},
	{"ContendersKeepToThePermits", withPermits(contendersKeepToThePermits)},
	{"ReadersStarveNoWriter", readersStarveNoWriter},
	{"BusyProcessStarvesNobody", busyProcessStarvesNobody},
	{"RandomCancels", randomCancels},
	{"CrossedLists", crossedLists},
	{"ReleaseRacesRenewal", releaseRacesRenewal},
	{"LongListIsTakenInBatches", longListIsTakenInBatches},
	{"LongListKeepsToItsWait", longListKeepsToItsWait},
	{"ManyHeldKeys", manyHeldKeys},
}
