//go:build go1.26

package codec_test

import (
	"cmp"
	"encoding/hex"
	"io"
	"math"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

func fingerprint(values ...any) string {
	return hex.EncodeToString(must(c.Request(values)).Fingerprint)
}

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
		if _, err := c.Request([]any{value}); err == nil {
			t.Errorf("a %T has a fingerprint", value)
		}
	}
}

func TestTaggedFieldIsNotCompared(t *testing.T) {
	if fingerprint(user{Name: "ann", Hash: "1"}, [1]user{{Hash: "1"}}) != fingerprint(user{Name: "ann", Hash: "2"}, [1]user{}) {
		t.Error("the tagged field counts")
	}
	beforeTheTag := must(c.Request([]any{struct{ Name, Hash string }{"ann", "1"}})).Fingerprint
	if !must(c.Request([]any{user{Name: "ann", Hash: "1"}})).HasFingerprint(beforeTheTag) {
		t.Error("a record from before the tag is refused")
	}
}

// money is 10.50 as {1050, 2}, and 10.5 as {105, 1}.
type money struct {
	Units, Scale int64
	Currency     string
}

func (m money) Cmp(other money) int {
	if m.Currency != other.Currency {
		panic("another currency")
	}
	return cmp.Compare(m.Units*int64(math.Pow10(int(other.Scale))), other.Units*int64(math.Pow10(int(m.Scale))))
}

func TestValuesThatTheirTypeCallsEqualAreOneRequest(t *testing.T) {
	type priced struct {
		money // whose Cmp says nothing of SKU
		SKU   string
	}
	long, short := money{1050, 2, "EUR"}, money{105, 1, "EUR"}
	for _, test := range []struct {
		first, retry any
		same         bool
	}{
		{long, short, true},
		{money{}, money{Scale: 2}, true},
		{map[string]any{"a": &long, "b": 1}, map[string]any{"a": &short, "b": 1}, true},
		{priced{long, "a"}, priced{short, "a"}, true},
		{big.NewFloat(1.5), big.NewFloat(1.5).SetPrec(99), true},
		{new(big.Rat).SetInt64(2), big.NewRat(4, 2), true},
		{net.IP{10, 0, 0, 1}, net.IPv4(10, 0, 0, 1), true},

		{long, money{1051, 2, "EUR"}, false},
		{long, money{1050, 2, "USD"}, false},
		{priced{long, "a"}, priced{short, "b"}, false},
		{[]money{long, {}}, []money{{}, long}, false},
		{[]money{long}, []money{short, short}, false},
		{big.NewInt(0), (*big.Int)(nil), false},
	} {
		description := must(c.Request([]any{test.first})).Describe()
		if same := must(c.Request([]any{test.retry})).Matches(description); same != test.same {
			t.Errorf("%v and %v are one request: %t", test.first, test.retry, same)
		}
	}
	if strings.Contains(must(c.Request([]any{priced{long, "secret"}})).Describe(), "secret") {
		t.Error("a value without such a method was stored")
	}
}

// Secrets often have an Equal method, which compares in constant time.
type (
	password   string
	signingKey []byte
	login      struct {
		User     string
		Password password
		Fee      money
	}
)

func (p password) Equal(other password) bool     { return p == other }
func (password) String() string                  { return "***" }
func (k signingKey) Equal(other signingKey) bool { return string(k) == string(other) }
func (l login) Equal(other login) bool           { return l.User == other.User }

func TestTextThatAValueHidesIsComparedButNotStored(t *testing.T) {
	for _, request := range []func(secret string, fee money) []any{
		func(secret string, fee money) []any { return []any{password(secret), fee} },
		func(secret string, fee money) []any { return []any{signingKey(secret), fee} },
		func(secret string, fee money) []any { return []any{&login{"ann", password(secret), fee}} },
	} {
		first := request("hunter2", money{1050, 2, "EUR"})
		description := must(c.Request(first)).Describe()
		if strings.Contains(description, "hunter2") {
			t.Errorf("the secret in a %T was stored", first[0])
		}
		for secret, want := range map[string]bool{"hunter2": true, "hunter3": false} {
			if same := must(c.Request(request(secret, money{105, 1, "EUR"}))).Matches(description); same != want {
				t.Errorf("a %T with %s is the same request: %t", first[0], secret, same)
			}
		}
	}
}
