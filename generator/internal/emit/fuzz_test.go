package emit_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"go/types"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/packages"

	"github.com/lockgen/lockgen/generator/internal/check"
	"github.com/lockgen/lockgen/generator/internal/emit"
	"github.com/lockgen/lockgen/generator/internal/model"
)

func FuzzDirective(f *testing.F) {
	for _, seed := range []string{
		`key="order:"+id wait=3s lease=-1 fail="busy"`,
		`key=[id, "n:"+n] mode=read reentrant=false name=a.b ctx=ctx tx=true fallback=Other`,
		`key=id atleast=d/2 wait=ok ? 0 : 1m30s fail=ok ? ErrBusy : fault`,
		`idempotent="pay:"+id+(ok ? id : "x") keep=1h same=[n, u.Name] onunknown=rerun ticket=id`,
		`key = "a"	wait= lease=“1s” // comment`,
		`idempotent="a" same=huge`, `direct because`, `key="\xff%s\"`, "key=`a`\n//lock:wait=0",
	} {
		f.Add(seed)
	}
	c := newCompiler(f)
	f.Fuzz(func(t *testing.T, options string) { c.compile(t, options) })
}

func FuzzKey(f *testing.F) {
	for _, seed := range []string{
		`"a:"+id+n+small+ok+uuid+*p`, `map(users, .Name+":"+shard(.ID, n))`, `[ids, uuid, ok ? ints : id]`,
		`u != nil && u.Next().ID/n > 1.5 ? m[id] : ints[small]`, `lower(trim(string(raw)))+int64(price)+huge`,
		`s.prefix+generic+first(ids)+len(array)%3`, strings.Repeat("(", 40) + "n", strings.Repeat("-", 1000) + "n",
	} {
		f.Add(seed)
	}
	c := newCompiler(f)
	f.Fuzz(func(t *testing.T, key string) { c.compile(t, "key="+key) })
}

// Mutated bytes seldom make a well-typed expression. These are well-formed at
// least, and so reach much more of the type checker and the writer.
func TestRandomDirectivesAreRefusedOrCompile(t *testing.T) {
	c, random, accepted := newCompiler(t), rand.New(rand.NewPCG(3, 4)), 0
	const count = 1000
	for range count {
		if c.compile(t, randomDirective(random)) {
			accepted++
		}
	}
	if accepted < count/10 {
		t.Errorf("only %d of %d were accepted: too few to show anything", accepted, count)
	}
}

// FuzzGrammar lets the fuzzer run the test above for as long as it likes.
func FuzzGrammar(f *testing.F) {
	f.Add(uint64(0))
	c := newCompiler(f)
	f.Fuzz(func(t *testing.T, seed uint64) { c.compile(t, randomDirective(rand.New(rand.NewPCG(seed, 0)))) })
}

func randomDirective(random *rand.Rand) string {
	options := []string{
		`key=@`, `key=@`, `key="k:"+@`, `key=[@, @]`, `key=id wait=@`, `key=id lease=d*@`, `key=id fail=@`, `key=id ctx=@`,
		`idempotent="a:"+@ same=none`, `key=@ idempotent="a" same=@`, `key=@ ticket=@`,
	}
	operands := strings.Fields(`id n small p ok flag price d u users ints ids m uuid raw array generic fault s ctx
		"x" 0 1 300 2.0 true nil 3s huge prefix limit ErrBusy # .ID .Name u.Name u.Next() u.Level value() s.prefix`)
	forms := strings.Split(`@+@,@+@,(@-@),(@/@),(@%@),-@,!@,(@==@),(@<@),(@!=nil),(ok&&@),(@||flag),(ok?@:@),(flag?@:@),(@?@:@),`+
		`ints[@],array[@],m[@],users[@],@[0],@[n],@.Name,@.ID,@.String(),len(@),lower(@),string(@),int8(@),Level(@),first(@),`+
		`shard(@;@),map(users;@),map(@;@),[@;@]`, ",")
	var expand func(template string, depth int) string
	expand = func(template string, depth int) string {
		var text strings.Builder
		for _, r := range strings.ReplaceAll(template, ";", ",") {
			switch {
			case r != '@':
				text.WriteRune(r)
			case depth == 0 || random.IntN(3) == 0:
				text.WriteString(" " + operands[random.IntN(len(operands))])
			default:
				text.WriteString(expand(forms[random.IntN(len(forms))], depth-1))
			}
		}
		return text.String()
	}
	return expand(options[random.IntN(len(options))], 1+random.IntN(3))
}

type compiler struct {
	template string
	imports  map[string]*types.Package
}

func newCompiler(t testing.TB) *compiler {
	template, err := os.ReadFile("testdata/subject.go")
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: "../../../runtime"},
		"context", "errors", "strconv", "strings", "time",
		"github.com/lockgen/lockgen/runtime/generated", "github.com/lockgen/lockgen/runtime/lock", "github.com/lockgen/lockgen/runtime/idempotency")
	if err != nil {
		t.Fatal(err)
	}
	c := &compiler{template: string(template), imports: map[string]*types.Package{}}
	for _, pkg := range loaded {
		c.imports[pkg.PkgPath] = pkg.Types
	}
	return c
}

func (c *compiler) Import(path string) (*types.Package, error) {
	if c.imports[path] == nil {
		return nil, fmt.Errorf("%s is not loaded", path)
	}
	return c.imports[path], nil
}

// compile fails the test if a directive is accepted and its wrapper does not type-check.
func (c *compiler) compile(t *testing.T, options string) (accepted bool) {
	text := strings.Replace(c.template, "// DIRECTIVE", "//lock:"+options, 1)
	source, err := c.check(text)
	if err != nil {
		return false // the text broke out of its comment
	}
	accepted = true
	refuse := func(analysis.Diagnostic) { accepted = false }
	file := emit.File{Package: "subject"}
	for _, wrapper := range model.Read(source, refuse).Wrappers {
		file.Parts = append(file.Parts, emit.Parts(wrapper)...)
	}
	if len(file.Parts) == 0 {
		return false
	}
	output, err := file.Render(refuse)
	if err == nil && accepted {
		source, err = c.check(text, string(output))
	}
	if err != nil {
		t.Fatalf("%s\n%v\n%s", options, err, output)
	}
	check.Package(model.Read(source, refuse), check.Full, func(analysis.Diagnostic) {})
	return accepted
}

func (c *compiler) check(texts ...string) (source model.Source, err error) {
	source = model.Source{Fset: token.NewFileSet(), Imported: func(types.Object) *model.Summary { return nil }}
	for _, text := range texts {
		file, err := parser.ParseFile(source.Fset, "subject.go", text, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return source, err
		}
		source.Files = append(source.Files, file)
	}
	source.Info = model.NewInfo()
	source.Types, err = (&types.Config{Importer: c}).Check("subject", source.Fset, source.Files, source.Info)
	return source, err
}
