//go:build go1.26

package codec_test

import (
	"bytes"
	"database/sql"
	"encoding/hex"
	"io"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"

	"github.com/lockgen/lockgen/runtime/idempotency/protobuf"
	"github.com/lockgen/lockgen/runtime/internal/codec"
)

var c = codec.Codec{Messages: protobuf.Messages{}}

type fataler interface{ Fatal(...any) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// convert stores a value as one release's type and restores it as another's.
func convert[To, From any](from From) (to To, err error) {
	data := must(c.Encode([]any{&from}, codec.Snapshot{}))
	err = c.Decode(data, []any{&to}, nil)
	return to, err
}

func survives[T any](t fataler, want T) {
	if got := must(convert[T](want)); !reflect.DeepEqual(got, want) {
		t.Fatal("stored", want, "and got", got)
	}
}

// masked shows less than it holds in every way that Go offers.
type masked struct {
	Last4  string `json:"-"`
	number string
}

func (masked) MarshalText() ([]byte, error)   { return []byte("****"), nil }
func (masked) MarshalBinary() ([]byte, error) { return []byte("****"), nil }
func (*masked) UnmarshalBinary([]byte) error  { return nil }

type order struct {
	ID    int64
	Note  string
	Lines []*line
	Tags  map[string]int
	Raw   []byte
	State *string
}

type line struct {
	SKU   string
	Order *order
}

type assorted struct {
	I8      int8
	U64     uint64
	F32     float32
	F64     float64
	S       string
	B       bool
	Bytes   []byte
	Array   [2]int16
	Pointer **int
	Lists   [][]string
	Map     map[[2]uint8]*string
}

func TestResultsSurvive(t *testing.T) {
	type stamped struct {
		time.Time
		note string
	}
	type octet byte
	at := time.Date(12026, 1, 2, 3, 4, 5, 6, time.UTC)
	survives(t, stamped{at, "beside an embedded marshaler"})
	survives(t, time.Time{})
	survives(t, sql.NullTime{Time: at.In(time.FixedZone("", -3601)), Valid: true})
	survives(t, masked{"4242", "4242424242424242"})
	survives(t, []float64{math.Inf(-1), math.SmallestNonzeroFloat64})
	survives(t, complex(1.5, -0.1))
	survives(t, []octet{1, 2})
	survives(t, [][]byte{nil, {}, {0}})
	survives(t, []map[int]bool{nil, {}, {0: false}})
	survives(t, []*int{nil, new(0)})
	survives(t, new(big.Int).Lsh(big.NewInt(-3), 200))

	if address := netip.MustParseAddr("fe80::1%eth0"); must(convert[netip.Addr](address)) != address {
		t.Error("an interned value is not equal to its replay")
	}
	if !math.IsNaN(must(convert[float64](math.NaN()))) {
		t.Error("NaN became a number")
	}
	if now := time.Now(); !must(convert[time.Time](now)).Equal(now) {
		t.Error("the present moment moved")
	}
	rapid.Check(t, func(t *rapid.T) { survives(t, rapid.Make[assorted]().Draw(t, "value")) })
}

func TestTimeKeepsItsLocation(t *testing.T) {
	winter := time.Date(2026, 1, 1, 12, 0, 0, 0, must(time.LoadLocation("Europe/Berlin")))
	if got := must(convert[time.Time](winter)); !got.AddDate(0, 6, 0).Equal(winter.AddDate(0, 6, 0)) {
		t.Errorf("%v has lost its summer time", got)
	}
}

func TestPointerToAnEnclosingValueSurvives(t *testing.T) {
	o := &order{ID: 1}
	o.Lines = []*line{{"a", o}, {"b", o}}
	if got := must(convert[*order](o)); got.ID != 1 || got.Lines[1].Order != got {
		t.Errorf("got %+v", got)
	}
}

func TestMessagesSurviveInsideOtherTypes(t *testing.T) {
	want := must(structpb.NewValue(map[string]any{"a": nil, "b": []any{1.5, "x"}}))
	got := must(convert[map[int]*structpb.Value](map[int]*structpb.Value{1: want, 2: nil, 3: {}}))
	if !proto.Equal(got[1], want) || got[2] != nil || got[3] == nil {
		t.Errorf("got %v", got)
	}
}

func TestResultTypeChangesBetweenReleases(t *testing.T) {
	type v1 struct{ ID, Cents int }
	stored := v1{1, 300}
	if got, err := convert[struct{ Fee, Cents, ID int64 }](stored); err != nil || got.ID != 1 || got.Cents != 300 {
		t.Errorf("with a new field: %v, %v", got, err)
	}
	if got, err := convert[struct{ ID int }](stored); err != nil || got.ID != 1 {
		t.Errorf("without a field: %v, %v", got, err)
	}
	_, renamed := convert[struct{ ID, Amount int }](stored)
	_, narrowed := convert[struct{ Cents int8 }](stored)
	_, retyped := convert[struct{ Cents string }](stored)
	for _, err := range []error{renamed, narrowed, retyped} {
		if err == nil || !strings.Contains(err.Error(), "Cents") {
			t.Errorf("got %v, want an error that names Cents", err)
		}
	}
}

// replay changes first, and repeats the change on retry.
func replay(t *testing.T, first any, change func(), retry any) []byte {
	t.Helper()
	before := must(c.Snapshot([]any{first}))
	change()
	data := must(c.Encode(nil, before))
	if err := c.Decode(data, nil, []any{retry}); err != nil {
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
		mu    sync.Mutex
		busy  map[int]bool
	}
	first, retry := &job{Log: io.Discard, Extra: map[string]any{"a": 1}, busy: map[int]bool{}}, &job{}
	var other sync.WaitGroup
	other.Go(func() { // the race detector objects if the codec looks inside
		first.mu.Lock()
		defer first.mu.Unlock()
		first.busy[1] = true
	})
	if replay(t, first, func() { first.ID = 7 }, retry); retry.ID != 7 {
		t.Errorf("ID is %d", retry.ID)
	}
	other.Wait()

	before := must(c.Snapshot([]any{first}))
	first.Extra["a"] = 2
	if _, err := c.Encode(nil, before); err == nil {
		t.Error("a change that cannot be repeated was passed over")
	}
}

func fingerprint(values ...any) string { return hex.EncodeToString(must(c.Fingerprint(values))) }

func TestFingerprintTellsRequestsApart(t *testing.T) {
	type confirm struct{}
	type cancel struct{}
	seen := map[string][]any{}
	for _, request := range [][]any{
		{}, {0}, {1}, {"1"}, {"ab", "c"}, {"a", "bc"}, {1, 0}, {0, 1}, {new(0)}, {[]int{0}}, {[]int{0, 0}},
		{masked{number: "1"}}, {masked{number: "2"}},
		{struct{ A, B int }{1, 0}}, {struct{ A, B int }{0, 1}},
		{[]any{confirm{}}}, {[]any{cancel{}}}, {map[string]int{"a": 0}}, {map[string]int{"b": 0}},
		{time.Unix(1, 0)}, {time.Unix(1, 1)}, {int64(1 << 53)}, {int64(1<<53 + 1)},
		{structpb.NewBoolValue(false)}, {structpb.NewNullValue()},
	} {
		sum := fingerprint(request...)
		if other, ok := seen[sum]; ok {
			t.Errorf("%#v passes for %#v", request, other)
		}
		seen[sum] = request
	}
}

func TestFingerprintIgnoresWhatARetryMayChange(t *testing.T) {
	now := time.Now()
	entries := map[string]any{"a": 1, "b": "2", "c": true, "d": nil}
	sent := must(structpb.NewStruct(entries))
	proto.Size(sent) // fills a cache in the message
	type grown struct {
		At     time.Time
		B, A   int
		Nested struct{ IDs [2]int }
		More   []string
	}
	for _, pair := range [][2]any{
		{now, now.Round(0).In(time.FixedZone("", 3600))},
		{[]int(nil), []int{}},
		{entries, entries},
		{sent, must(structpb.NewStruct(entries))},
		{struct{ A, B int32 }{1, 2}, grown{A: 1, B: 2, More: []string{}}},
	} {
		if fingerprint(pair[0]) != fingerprint(pair[1]) {
			t.Errorf("%v does not pass for %v", pair[1], pair[0])
		}
	}
}

func TestFingerprintRefusesWhatItCannotSee(t *testing.T) {
	loop := map[string]any{}
	loop["loop"] = loop
	for _, value := range []any{func() {}, []any{make(chan int)}, struct{ R io.Reader }{strings.NewReader("")}, loop} {
		if _, err := c.Fingerprint([]any{value}); err == nil {
			t.Errorf("a %T has a fingerprint", value)
		}
	}
}

// Records outlive releases: a change here needs a new version.
func TestFormatIsStable(t *testing.T) {
	value := line{SKU: "a", Order: &order{ID: 7}}
	const wantFingerprint = "01406430410c831b13dce93ebf2df557ea2453c0fdfe408c8a453c425fd3fc3f96"
	if got := fingerprint(value); got != wantFingerprint {
		t.Errorf("the fingerprint is %s", got)
	}
	const wantStored = "\x01l\x00\x00\x02l\x00\x00\x01*\x00\x00\x01r\x00\x00\x02s\x03SKU\x01a\x000\x05Order\x00\x00l\x00\x00\x00"
	if got := must(c.Encode([]any{&line{SKU: "a"}}, codec.Snapshot{})); string(got) != wantStored {
		t.Errorf("it is stored as %q", got)
	}
}

func FuzzDamagedRecordNeverPanics(f *testing.F) {
	o := &order{ID: 7, Tags: map[string]int{"x": 1}, Raw: []byte("abc")}
	before := must(c.Snapshot([]any{o}))
	o.Lines, o.Tags["y"], o.Raw[0] = []*line{{"a", o}}, 2, 'z'
	data := must(c.Encode([]any{&o, new(time.Now())}, before))
	for i := range data {
		f.Add(data[:i])
	}
	f.Add(data)
	f.Fuzz(func(_ *testing.T, data []byte) {
		_ = c.Decode(data, []any{new(*order), new(time.Time)}, []any{&order{Raw: []byte("abc")}})
	})
}

func TestTangledValueIsRefusedBeforeItFillsMemory(t *testing.T) {
	type account struct{ Payees []*account }
	all := make([]*account, 20) // there are 19! ways through them
	for i := range all {
		all[i] = &account{Payees: all}
	}
	if _, err := c.Snapshot([]any{all[0]}); err == nil {
		t.Error("it was copied")
	}
}
