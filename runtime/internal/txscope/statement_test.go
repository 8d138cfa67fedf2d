//go:build go1.26

package txscope

import "testing"

func TestKindOf(t *testing.T) {
	for want, texts := range map[kind][]string{
		reads: {
			"select*from t for update", "-- name: Get :one\r\n/* a */ (SELECT 1)", "WITH a AS (SELECT updated_at FROM t) SELECT 1",
			"SET LOCAL role = tenant",
		},
		writes: {
			"", "/* a */ INSERT INTO t /* b */ SELECT 1", "with a as (delete from t returning 1) select 1", "CALL pay()",
			"rollback work to savepoint a", "BEGIN NOT ATOMIC DELETE FROM t; END", "commit_order", "/* SELECT",
		},
		controls: {"BEGIN IMMEDIATE", "begin; update t set n = 1; commit", "\tCommit;", "ROLLBACK AND CHAIN", "END"},
	} {
		for _, text := range texts {
			if got := kindOf(text); got != want {
				t.Errorf("%q is of kind %d, want %d", text, got, want)
			}
		}
	}
}
