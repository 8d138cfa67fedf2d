//go:build go1.26

package codec_test

import (
	"bytes"
	"io"
	"maps"
	"math/big"
	"reflect"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lockgen/lockgen/runtime/internal/codec"
)

// replay changes first, and repeats the change on retry.
func replay(t *testing.T, first any, change func(), retry any) []byte {
	t.Helper()
	before := must(c.Snapshot([]any{first}))
	change()
	data := must(c.Encode(codec.Outcome{Before: before}))
	if err := c.Decode(data, nil, []codec.Argument{{Value: retry}}); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestWritesThroughArgumentsAreRepeated(t *testing.T) {
	pending := "pending"
	fresh := func() *order {
		return &order{Note: "secret", Lines: []*line{{SKU: "a"}, {SKU: "b"}}, Tags: map[string]int{"x": 1, "y": 2}, Raw: []byte("abc"), State: &pending}
	}
	for name, change := range map[string]func(*order){
		"nothing":        func(*order) {},
		"field":          func(o *order) { o.ID = 7 },
		"element":        func(o *order) { o.Lines[1].SKU = "c" },
		"append":         func(o *order) { o.Lines = append(o.Lines, &line{"c", o}) },
		"truncate":       func(o *order) { o.Lines, o.Raw = o.Lines[:1], o.Raw[:1] },
		"clear":          func(o *order) { o.Lines, o.Tags, o.Raw = nil, nil, nil },
		"map":            func(o *order) { delete(o.Tags, "x"); o.Tags["y"], o.Tags["z"] = 0, 3 },
		"bytes":          func(o *order) { o.Raw[0] = 'z' },
		"shared pointer": func(o *order) { o.State = new("paid") },
	} {
		first, retry := fresh(), fresh()
		data := replay(t, first, func() { change(first) }, retry)
		if !reflect.DeepEqual(first, retry) || pending != "pending" {
			t.Errorf("%s: got %+v, want %+v; the shared state is %s", name, retry, first, pending)
		}
		if bytes.Contains(data, []byte("secret")) {
			t.Errorf("%s: a field that did not change was stored", name)
		}
	}

	first, retry := []int{1, 2}, []int{1, 2}
	if replay(t, first, func() { first[1] = 9 }, retry); retry[1] != 9 {
		t.Errorf("a slice argument is %v", retry)
	}
}

func TestArgumentMayHoldWhatCannotBeStored(t *testing.T) {
	type job struct {
		ID    int
		Log   io.Writer
		Extra map[string]any
	}
	first, retry := &job{Log: io.Discard, Extra: map[string]any{"a": 1}}, &job{}
	if replay(t, first, func() { first.ID = 7 }, retry); retry.ID != 7 {
		t.Errorf("ID is %d", retry.ID)
	}
	before := must(c.Snapshot([]any{first}))
	first.Extra["a"] = 2
	if _, err := c.Encode(codec.Outcome{Before: before}); err == nil {
		t.Error("a change that cannot be repeated was passed over")
	}
}

func TestChangeIsRepeatedOnlyWhereNothingHasChangedSince(t *testing.T) {
	type account struct {
		ID, Balance int
		Password    string
		Exact       big.Int
		Limits      map[string]int
		Log         []string
		Owner       *line
		Raw         []byte
		Seen        time.Time
	}
	at := time.Unix(1e9, 0)
	fresh := func() *account {
		return &account{Password: "secret", Exact: *big.NewInt(5), Limits: map[string]int{"old": 0, "day": 1}, Owner: &line{}, Raw: []byte("a"), Seen: at}
	}
	deposit := func(a *account) {
		a.ID, a.Balance, a.Password, a.Log, a.Owner.SKU, a.Raw[0], a.Seen = 7, 10, "", []string{"deposit"}, "first", 'b', at.Add(1)
		a.Exact.SetInt64(-6)
		a.Limits["day"], a.Limits["new"] = 2, 3
		delete(a.Limits, "old")
	}
	later := func() *account {
		return &account{Balance: 100, Password: "newer", Exact: *big.NewInt(100), Limits: map[string]int{"old": 9, "new": 0}, Log: []string{"x"}, Raw: []byte("z"), Seen: at.Add(2)}
	}
	first, retry, want := fresh(), later(), later()
	want.ID = 7
	if data := replay(t, first, func() { deposit(first) }, retry); !reflect.DeepEqual(retry, want) || bytes.Contains(data, []byte("secret")) {
		t.Errorf("got %+v, want %+v; stored %q", retry, want, data)
	}

	first, retry = fresh(), fresh()
	retry.Log, retry.Seen = []string{}, at.In(time.FixedZone("", 3600)) // as another decoder leaves them
	if replay(t, first, func() { deposit(first) }, retry); !reflect.DeepEqual(retry, first) {
		t.Errorf("got %+v, want %+v", retry, first)
	}
}

func TestAnyChangeToAnArgumentIsRepeated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := rapid.Make[assorted]().Draw(t, "before"), rapid.Make[assorted]().Draw(t, "after")
		first, retry := new(must(convert[assorted](before))), new(must(convert[assorted](before)))
		snapshot := must(c.Snapshot([]any{first}))
		if first.Map != nil { // so that some changes are made in place
			maps.Copy(first.Map, after.Map)
			after.Map = first.Map
		}
		copy(first.Lists, after.Lists)
		after.Lists, *first = first.Lists, after
		data := must(c.Encode(codec.Outcome{Before: snapshot}))
		if err := c.Decode(data, nil, []codec.Argument{{Value: retry}}); err != nil || !reflect.DeepEqual(first, retry) {
			t.Fatal(err, retry, first)
		}
	})
}

// The race detector objects if the codec looks inside.
//
//nolint:unused // the mutexes only have to be there
func TestFieldsBehindAMutexAreNotRead(t *testing.T) {
	type base struct{ mu sync.RWMutex }
	type direct struct {
		Items map[int]int
		mu    sync.Mutex `lock:"-"`
	}
	type inherited struct {
		base
		Items map[int]int
	}
	type shared struct {
		Mu    sync.Locker
		Items map[int]int
	}
	type request struct {
		ID    int
		Carts []any
	}
	items := map[int]int{}
	carts := []any{&direct{Items: items}, &inherited{Items: items}, &shared{new(sync.Mutex), items}}
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range 1000 {
			items[i] = i
		}
	})
	first, retry := &request{Carts: carts}, &request{Carts: carts}
	if replay(t, first, func() { first.ID = 7 }, retry); retry.ID != 7 {
		t.Errorf("ID is %d", retry.ID)
	}
	for _, cart := range carts {
		if _, err := c.Request([]any{[]any{cart}}); err == nil {
			t.Errorf("a %T has a fingerprint", cart)
		}
	}
	writer.Wait()
}

func TestReplayLeavesAloneWhatHasGainedAMutexOrATag(t *testing.T) {
	type guarded struct {
		sync.Mutex
		Name, Hash string
	}
	first := &struct{ Name, Hash string }{}
	locked, tagged := &guarded{}, &user{}
	for _, retry := range []any{locked, tagged} {
		first.Name, first.Hash = "", ""
		replay(t, first, func() { first.Name, first.Hash = "ann", "1" }, retry)
	}
	if locked.Name != "" || tagged.Name != "ann" || tagged.Hash != "" {
		t.Errorf("got %+v and %+v", locked, tagged)
	}
}
