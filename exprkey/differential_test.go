package exprkey_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/expr-lang/expr"

	"github.com/lockgen/lockgen/exprkey"
)

const (
	userType   = "type User struct { ID int; Name string }\n"
	parameters = "a, b int, s, t string, ok bool, ints []int, u *User, users []*User"
	badKey     = "bad key"
)

type User struct {
	ID   int
	Name string
}

type input struct {
	A, B  int
	S, T  string
	OK    bool
	Ints  []int
	U     *User
	Users []*User
}

var inputs = []input{
	{3, -7, " Mixed Case ", "订单", true, []int{5, 0, -2}, &User{42, "Ann"}, []*User{{1, "x"}, {2, "y"}}},
	{0, 0, "", "", false, []int{}, nil, []*User{}},
	{-11, 2, "a", "b\"\\\n", false, []int{9}, &User{}, []*User{{7, "Z"}, nil}},
	{100, 100, "same", "same", true, []int{1, 2, 3, 4}, nil, []*User{{-1, " "}}},
}

// TestWrittenGoAgreesWithExprsEvaluator compiles random expressions into one
// program, and compares its keys, and its failures, with the evaluator's.
func TestWrittenGoAgreesWithExprsEvaluator(t *testing.T) {
	g := &grammar{Rand: rand.New(rand.NewPCG(1, 2))}
	scope := scopeOf(userType + "func f(" + parameters + ") {}")
	var cases []pair
	var functions strings.Builder
	for len(cases) < 400 {
		c := g.keys()
		e, err := key(c.ours, scope)
		if err != nil && strings.Contains(err.Error(), "division by zero") {
			continue // by a constant, which Go refuses to compile
		} else if err != nil {
			t.Fatalf("%s: %v", c.ours, err)
		}
		w := exprkey.NewWriter(&plainNames{}, func(string) string { return fmt.Sprintf("return []string{%q}", badKey) })
		value := w.Value(e, "keys")
		fmt.Fprintf(&functions, "func(%s) []string {\n%s\nreturn %s\n},\n", parameters, strings.Join(w.Statements(), "\n"), value)
		cases = append(cases, c)
	}

	results, failures := run(t, functions.String()), 0
	for i, c := range cases {
		for j, in := range inputs {
			got, want := results[i*len(inputs)+j], evaluate(t, c.oracle, in)
			if !slices.Equal(got, want) {
				t.Errorf("%s\nwith input %d gives %q, and the evaluator %q", c.ours, j, got, want)
			}
			if slices.Equal(got, []string{badKey}) {
				failures++
			}
		}
	}
	if failures < len(results)/10 || failures > len(results)*6/10 {
		t.Errorf("%d of %d evaluations fail: the sample does not cover both outcomes", failures, len(results))
	}
}

func evaluate(t *testing.T, source string, in input) []string {
	program, err := expr.Compile(source, expr.Optimize(false))
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	values, err := expr.Run(program, map[string]any{
		"a": in.A, "b": in.B, "s": in.S, "t": in.T, "ok": in.OK, "ints": in.Ints, "u": in.U, "users": in.Users,
	})
	if err != nil {
		return []string{badKey}
	}
	var keys []string
	for _, value := range values.([]any) {
		keys = append(keys, value.(string))
	}
	return keys
}

const program = `package main

import ("encoding/json"; "os"; "strconv"; "strings"; %q; %q)

var _ = lock.Shard

%s
var functions = []func(%s) []string{
%s}

func main() {
	var inputs []struct { A, B int; S, T string; OK bool; Ints []int; U *User; Users []*User }
	json.NewDecoder(os.Stdin).Decode(&inputs)
	var results [][]string
	for _, f := range functions {
		for _, in := range inputs {
			results = append(results, f(in.A, in.B, in.S, in.T, in.OK, in.Ints, in.U, in.Users))
		}
	}
	json.NewEncoder(os.Stdout).Encode(results)
}
`

func run(t *testing.T, functions string) (results [][]string) {
	path := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(path, fmt.Appendf(nil, program, exprkey.LockPackage, exprkey.GeneratedPackage, userType, parameters, functions), 0o600); err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(inputs)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "run", path)
	cmd.Dir = "../runtime"
	cmd.Stdin = strings.NewReader(string(encoded))
	out, err := cmd.CombinedOutput()
	if err == nil {
		err = json.Unmarshal(out, &results)
	}
	if err != nil {
		t.Fatalf("%v\n%.2000s", err, out)
	}
	return results
}

// pair is one expression in both languages. The evaluator must be told to turn
// numbers into text, and its / yields a float.
type pair struct{ ours, oracle string }

func both(text string) pair { return pair{text, text} }

func compose(ours, oracle string, args ...pair) pair {
	var oursArgs, oracleArgs []any
	for _, arg := range args {
		oursArgs, oracleArgs = append(oursArgs, arg.ours), append(oracleArgs, arg.oracle)
	}
	return pair{fmt.Sprintf(ours, oursArgs...), fmt.Sprintf(oracle, oracleArgs...)}
}

func alike(format string, args ...pair) pair { return compose(format, format, args...) }

type grammar struct {
	*rand.Rand
	inMap bool
}

func (g *grammar) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g *grammar) keys() pair {
	switch g.IntN(4) {
	case 0:
		g.inMap = true
		defer func() { g.inMap = false }()
		return alike("map(users, %s)", g.text(3))
	case 1:
		return alike("%s ? [%s] : [%s, %s]", g.condition(2), g.text(2), g.text(1), g.text(1))
	}
	return alike("[%s]", g.text(4))
}

func (g *grammar) text(depth int) pair {
	if depth == 0 {
		if g.inMap && g.IntN(2) == 0 {
			return both(".Name")
		}
		return both(g.pick("s", "t", "s", "t", `"k:"`, `'q"'`, `"\t\u00e9"`, "u.Name"))
	}
	depth--
	switch g.IntN(7) {
	case 0:
		return compose("%s + (%s)", "%s + string(%s)", g.text(depth), g.number(depth))
	case 1:
		return compose("(%s + %s)", "(string(%s) + %s)", g.number(depth), g.text(0))
	case 2:
		return compose("%s + (%s)", "%s + string(%s)", g.text(depth), g.condition(depth))
	case 3:
		return alike(g.pick("lower", "upper", "trim", "string")+"(%s)", g.text(depth))
	case 4:
		return alike("(%s ? %s : %s)", g.condition(depth), g.text(depth), g.text(depth))
	case 5:
		return alike("%s + %s", g.text(depth), g.text(depth))
	}
	return g.text(0)
}

func (g *grammar) number(depth int) pair {
	if depth == 0 {
		if g.inMap && g.IntN(2) == 0 {
			return both("#.ID")
		}
		return both(g.pick("a", "b", "a", "b", "2", "17", "0x10", "-a", "len(ints)", g.pick("ints[0]", "ints[2]", "u.ID", "users[1].ID")))
	}
	depth--
	switch g.IntN(7) {
	case 0, 1:
		return alike("%s "+g.pick("+", "-", "*")+" %s", g.number(depth), g.number(depth))
	case 2:
		return alike("%s "+g.pick("-", "*", "%%")+" (%s)", g.number(depth), g.number(depth))
	case 3:
		return compose("((%s) / (%s))", "int(((%[1]s) - (%[1]s) %% (%[2]s)) / (%[2]s))", g.number(depth), g.number(depth))
	case 4:
		return alike("(%s ? %s : %s)", g.condition(depth), g.number(depth), g.number(depth))
	}
	return g.number(0)
}

func (g *grammar) condition(depth int) pair {
	if depth == 0 {
		return both(g.pick("ok", "!ok", "true", "u != nil", "u == nil", "len(ints) > 2", "b != 0"))
	}
	depth--
	comparison := g.pick("==", "!=", "<", "<=", ">", ">=")
	switch g.IntN(5) {
	case 0:
		return alike("%s "+comparison+" %s", g.number(depth), g.number(depth))
	case 1:
		return alike("%s "+comparison+" %s", g.text(depth), g.text(depth))
	case 2:
		return alike("!(%s)", g.condition(depth))
	}
	return alike("%s "+g.pick("&&", "||")+" %s", g.condition(depth), g.condition(depth))
}
