//go:build go1.26

package codec_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"runtime"
	"strings"
	"syscall"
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
	data := must(c.Encode(codec.Outcome{Results: []any{&from}}))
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

// Records outlive releases: a change here needs a new version.
func TestFormatIsStable(t *testing.T) {
	value := line{SKU: "a", Order: &order{ID: 7}}
	const wantFingerprint = "01406430410c831b13dce93ebf2df557ea2453c0fdfe408c8a453c425fd3fc3f96"
	if got := fingerprint(value); got != wantFingerprint {
		t.Errorf("the fingerprint is %s", got)
	}
	const wantStored = "\x01l\x00\x00\x02l\x00\x00\x01*\x00\x00\x01r\x00\x00\x02s\x03SKU\x01a\x000\x05Order\x00\x00l\x00\x00\x00"
	if got := must(c.Encode(codec.Outcome{Results: []any{&line{SKU: "a"}}})); string(got) != wantStored {
		t.Errorf("it is stored as %q", got)
	}
}

func FuzzDamagedRecordNeverPanics(f *testing.F) {
	o := &order{ID: 7, Tags: map[string]int{"x": 1}, Raw: []byte("abc")}
	before := must(c.Snapshot([]any{o}))
	o.Lines, o.Tags["y"], o.Raw[0] = []*line{{"a", o}}, 2, 'z'
	data := must(c.Encode(codec.Outcome{Results: []any{&o, new(time.Now())}, Before: before, Err: fmt.Errorf("open: %w", &fs.PathError{Err: syscall.ENOENT})}))
	for i := range data {
		f.Add(data[:i])
	}
	f.Add(data)
	f.Fuzz(func(_ *testing.T, data []byte) {
		_ = c.Decode(data, []any{new(*order), new(time.Time)}, []codec.Argument{{Value: &order{Raw: []byte("abc")}}})
		_ = errors.Is(codec.DecodeError(data), fs.ErrNotExist)
		_ = codec.Annotation(data)
		must(c.Request([]any{big.NewInt(1)})).Matches(string(data))
	})
}

func TestFieldThatMovedIsNotReplayedAsZero(t *testing.T) {
	type tax struct{ Rate int }
	type v1 struct {
		Total int
		Tax   tax
		Fees  *tax
		Lines []tax
	}
	type grown struct{ Rate, Total int }
	stored := v1{Total: 300, Tax: tax{19}}
	_, intoStruct := convert[struct {
		Tax   grown
		Fees  *tax
		Lines []tax
	}](stored)
	_, renamedToo := convert[struct {
		Tax   struct{ Rate, Gross int }
		Fees  *tax
		Lines []tax
	}](stored)
	_, behindNil := convert[struct {
		Tax   tax
		Fees  *grown
		Lines []tax
	}](stored)
	_, intoEmptyList := convert[struct {
		Tax   tax
		Fees  *tax
		Lines []grown
	}](stored)
	_, intoEmbedded := convert[struct {
		grown
		Tax tax
	}](stored)
	for i, err := range []error{intoStruct, renamedToo, behindNil, intoEmptyList, intoEmbedded} {
		if err == nil || !strings.Contains(err.Error(), "Total") {
			t.Errorf("%d: got %v, want an error that names Total", i, err)
		}
	}
}

type user struct {
	Name string
	Hash string `lock:"-"`
	Done func() `json:"-" lock:"-"`
}

func TestTaggedFieldIsNotStored(t *testing.T) {
	data := must(c.Encode(codec.Outcome{Results: []any{&user{"ann", "secret", func() {}}}}))
	var got user
	if err := c.Decode(data, []any{&got}, nil); err != nil || got.Name != "ann" || bytes.Contains(data, []byte("secret")) {
		t.Errorf("got %+v and %v from %q", got, err, data)
	}
	if got, err := convert[user](struct{ Name, Hash string }{"ann", "stored before the tag"}); err != nil || got.Hash != "" {
		t.Errorf("got %+v and %v", got, err)
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestTangledValueIsRefusedBeforeItFillsMemory(t *testing.T) {
	type node struct {
		Kids  []node
		Named map[string]node
		Next  []*node
		Any   []any
		Texts []string
	}
	var slices, maps, boxes node
	for range 60 {
		slices, maps = node{Kids: []node{slices, slices}}, node{Named: map[string]node{"a": maps, "b": maps}}
		boxes = node{Any: []any{boxes, boxes}}
	}
	pointers := make([]*node, 20) // there are 19! ways through them
	for i := range pointers {
		pointers[i] = &node{Next: pointers}
	}
	texts, text := node{Texts: make([]string, 100_000)}, strings.Repeat("x", 100_000)
	for i := range texts.Texts {
		texts.Texts[i] = text
	}
	result := func(c codec.Codec, value node) (any, error) { return c.Encode(codec.Outcome{Results: []any{&value}}) }
	for name, try := range map[string]func() (any, error){
		"slices in a result":      func() (any, error) { return result(c, slices) },
		"slices in JSON":          func() (any, error) { return result(asJSON, slices) },
		"texts in JSON":           func() (any, error) { return result(asJSON, texts) },
		"texts in an argument":    func() (any, error) { return c.Snapshot([]any{texts}) },
		"pointers in an argument": func() (any, error) { return c.Snapshot([]any{pointers[0]}) },
		"maps in an argument":     func() (any, error) { return c.Snapshot([]any{maps}) },
		"interfaces in a request": func() (any, error) { return c.Request([]any{boxes}) },
	} {
		var err error
		if n := allocated(func() { _, err = try() }); err == nil || n > 64<<20 {
			t.Errorf("%s: got %v after %d MiB", name, err, n>>20)
		}
	}
}

func TestMemoryFollowsTheSizeOfAnArgument(t *testing.T) {
	ids := make([]int64, 200_000)
	shared, lines := &order{Note: strings.Repeat("x", 500)}, make([]line, 5000)
	for i := range ids {
		ids[i] = int64(i)
	}
	for i := range lines {
		lines[i] = line{"a", shared}
	}
	for size, value := range map[uint64]any{8 * 200_000: ids, 600 * 5000: lines} {
		if n := allocated(func() { must(c.Snapshot([]any{value})) }); n > 8*size {
			t.Errorf("a %T of %d bytes allocated %d", value, size, n)
		}
	}
}
