//go:build go1.26

package sqlstore

import (
	"reflect"
	"testing"
)

func TestBind(t *testing.T) {
	args := []any{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, list{"a", "b"}, list{[]byte{1}, []byte{255}}}
	text := sections{"part": "$1 + $2", "all": "$10, $1, {part+8} IN (<<($11, $3)>>)"}.expand("all")
	for _, c := range []struct {
		dialect    Dialect
		text, want string
		bound      []any
	}{
		{Postgres, text, "$1, $2, $3 + $4 IN (($5, $6),($7, $8))", []any{10, 1, 9, 10, "a", 3, "b", 3}},
		{SQLite, text, "?, ?, ? + ? IN ((?, ?),(?, ?))", []any{10, 1, 9, 10, "a", 3, "b", 3}},
		{MySQL, text, "10, 1, 9 + 10 IN ((x'61', 3),(x'62', 3))", nil},
		{Postgres, "$11, $12", "$1, $2", []any{`{"a","b"}`, `{\\x01,\\xff}`}},
	} {
		st := statement{dialect: c.dialect, pieces: parsePieces(c.text, new(Store).qualify)}
		if got, bound := st.bind(args); got != c.want || !reflect.DeepEqual(bound, c.bound) {
			t.Errorf("on %s, %q became %q with %v, want %q with %v", c.dialect, c.text, got, bound, c.want, c.bound)
		}
	}
}

func TestLiteralsForPostgres(t *testing.T) {
	st := statement{dialect: Postgres, pieces: parsePieces("$1, $2, $3, $4, $5, $6", new(Store).qualify)}
	got, bound := st.write([]any{"'", []byte(`\`), []byte{}, []byte(nil), list{[]byte{0}, []byte{255}}, list{}}, true)
	if want := `E'\x27', E'\\x5c', E'\\x', NULL, ARRAY[E'\\x00',E'\\xff'], ARRAY[]`; got != want || bound != nil {
		t.Errorf("got %q with %v, want %q", got, bound, want)
	}
}
