//go:build go1.26

package codec_test

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"

	"github.com/lockgen/lockgen/runtime/internal/codec"
)

var asJSON = codec.Codec{JSON: true}

func convertJSON[To, From any](from From) (to To, stored []byte, err error) {
	stored = must(asJSON.Encode(codec.Outcome{Results: []any{&from}}))
	err = c.Decode(stored, []any{&to}, nil)
	return to, stored, err
}

func TestJSONKeepsLargeIntegers(t *testing.T) {
	type envelope struct {
		Code int
		Data any
	}
	first := envelope{200, map[string]any{"id": uint64(math.MaxUint64), "line": line{SKU: "a"}}}
	got, _, err := convertJSON[envelope](first)
	const want = `{"Code":200,"Data":{"id":18446744073709551615,"line":{"Order":null,"SKU":"a"}}}`
	if text := must(json.Marshal(got)); err != nil || string(text) != want {
		t.Errorf("got %s and %v", text, err)
	}
}

// entity is shaped as ent generates them.
type entity struct {
	config `json:"-"`
	ID     int64 `json:"id,omitempty"`
	Edges  struct {
		Owner  *user `json:"owner,omitempty"`
		loaded [1]bool
	} `json:"edges"`
}

type config struct{ log func(...any) }

func TestJSONLeavesOutTaggedFieldsWhereverTheyAre(t *testing.T) {
	ann := &user{Name: "ann", Hash: "secret"}
	e := &entity{config: config{t.Log}, ID: 1<<53 + 1}
	e.Edges.Owner, e.Edges.loaded[0] = ann, true
	first := map[string]any{"entity": e, "list": []any{*ann}, "array": [1]user{*ann}, "embedded": struct{ *user }{ann}}
	_, stored, err := convertJSON[any](first)
	if err != nil || bytes.Contains(stored, []byte("secret")) || bytes.Count(stored, []byte("ann")) != 4 {
		t.Errorf("got %v from %s", err, stored)
	}
	if ann.Hash != "secret" || first["list"].([]any)[0].(user).Hash != "secret" || first["entity"] != e {
		t.Error("the first caller's result was changed")
	}
	if got, _, err := convertJSON[*entity](e); err != nil || got.ID != e.ID || got.Edges.Owner.Name != "ann" {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestJSONOfAFieldThatMovedIsNotReplayedAsZero(t *testing.T) {
	stored := struct{ ID, Total, Unused int }{ID: 1, Total: 300}
	if _, _, err := convertJSON[struct{ Total, Fee, ID int }](stored); err != nil {
		t.Errorf("with a new field: %v", err)
	}
	if got, _, err := convertJSON[struct {
		ID   int
		Sums struct{ Total int }
	}](stored); err == nil {
		t.Errorf("got %+v", got)
	}
}

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("boom") }

func TestWhatJSONCannotStoreIsAnError(t *testing.T) {
	loop := &order{}
	loop.Lines = []*line{{Order: loop}}
	for _, value := range []any{explosive{}, math.NaN(), make(chan int), loop} {
		if _, err := asJSON.Encode(codec.Outcome{Results: []any{&value}}); err == nil {
			t.Errorf("a %T was stored", value)
		}
	}
}

func TestJSONOfAnInterfaceLeavesOutTaggedFields(t *testing.T) {
	for _, first := range []any{user{Name: "ann", Hash: "secret"}, &user{Name: "ann", Hash: "secret"}, []user{{Name: "ann", Hash: "secret"}}} {
		if _, stored, err := convertJSON[any](first); err != nil || bytes.Contains(stored, []byte("secret")) || !bytes.Contains(stored, []byte("ann")) {
			t.Errorf("a %T gave %v and %s", first, err, stored)
		}
	}
}
