package storable_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/lockgen/lockgen/generator/internal/storable"
)

// codec is in the runtime's module, which this one does not require.
const codec = "../../../runtime/internal/codec"

var load = sync.OnceValues(func() ([]*packages.Package, error) {
	return packages.Load(&packages.Config{Mode: packages.NeedTypes, Dir: codec}, "./testdata/specimens")
})

func lookup(t *testing.T, name string) types.Type {
	t.Helper()
	loaded, err := load()
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("the specimens do not load:", err)
	}
	return loaded[0].Types.Scope().Lookup(name).Type()
}

// culprit is the part of a refusal that names the field. The rest spells a type,
// which reflect and go/types do differently.
func culprit(refusal string) string {
	field, _, _ := strings.Cut(refusal, "type ")
	return field
}

func TestGeneratorAndCodecAgree(t *testing.T) {
	all := lookup(t, "All").Underlying().(*types.Struct)
	var verdicts map[string]struct{ Store, Compare string }
	out, err := exec.CommandContext(t.Context(), "go", "run", "-C", codec, "./testdata/judge").Output()
	if err := errors.Join(err, json.Unmarshal(out, &verdicts)); err != nil {
		t.Fatal(err)
	}
	for i := range all.NumFields() {
		name, static, tag := all.Field(i).Name(), all.Field(i).Type(), reflect.StructTag(all.Tag(i))
		t.Run(name, func(t *testing.T) {
			stored, compared := storable.Result(static), storable.Comparable(static)
			for ability, got := range map[string]bool{
				"store":    stored == nil,
				"compare":  compared == nil,
				"write":    storable.Writable(static),
				"messages": storable.HasMessages(static),
			} {
				if want := slices.Contains(strings.Fields(tag.Get("can")), ability); got != want {
					t.Errorf("%s is %t, want %t", ability, got, want)
				}
			}
			if twin := verdicts[name].Store; culprit(twin) != culprit(fmt.Sprint(stored)) {
				t.Errorf("as a result, the generator says %v and the codec %v", stored, twin)
			}
			if twin := verdicts[name].Compare; culprit(twin) != culprit(fmt.Sprint(compared)) {
				t.Errorf("as an argument, the generator says %v and the codec %v", compared, twin)
			}
		})
	}
}

func TestRefusalNamesTheField(t *testing.T) {
	deep, _, _ := types.LookupFieldOrMethod(lookup(t, "All"), false, nil, "Deep")
	const want = "field Items.Done has type func(), which cannot be stored"
	if err := storable.Result(deep.Type()); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestWhatJSONCanReadBack(t *testing.T) {
	for name, want := range map[string]bool{
		"Any": true, "Metadata": true, "Time": true, "Big": true, "Address": true, "Raw": true, "Recursive": true, "Entity": true,
		"Scalars": false, "Unexported": false, "StructKeys": false, "Error": false, "Reader": false, "Deep": false, "Message": true,
	} {
		specimen, _, _ := types.LookupFieldOrMethod(lookup(t, "All"), false, nil, name)
		if err := storable.JSON(specimen.Type()); (err == nil) != want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTypeParameterIsAsGoodAsItsWorstTerm(t *testing.T) {
	for param := range lookup(t, "Generic").(*types.Signature).TypeParams().TypeParams() {
		want := strings.HasPrefix(param.Obj().Name(), "OK")
		if stored, compared := storable.Result(param), storable.Comparable(param); (stored == nil) != want || (compared == nil) != want {
			t.Errorf("%v: got %v and %v", param, stored, compared)
		}
	}
}

func TestEndlessGenericTypeIsRefused(t *testing.T) {
	for _, fields := range []string{"Next *G[[]P]", "Left *G[[]P]; Right *G[*P]", "Next *G[struct{ A, B P }]"} {
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "p.go", "package p; type G[P any] struct{ "+fields+" }; var V G[int]", 0)
		if err != nil {
			t.Fatal(err)
		}
		pkg, _ := (&types.Config{Error: func(error) {}}).Check("p", fset, []*ast.File{file}, nil)
		endless := pkg.Scope().Lookup("V").Type()
		const want = "type G contains ever larger instances of itself, and cannot be stored"
		if err := storable.Result(endless); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", fields, err, want)
		}
		if storable.HasMessages(endless) {
			t.Errorf("%s: it holds no message", fields)
		}
	}
}
