package model

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/generator/internal/buildtag"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/finding"
)

type reader struct {
	*Package
	report finding.Report
	own    map[types.Object][]*Method // the methods with a directive, by owner

	defaults map[types.Object][]defaultSetting // by type; the package's are under nil

	// policies caches policyIn. Without it, an interface that is embedded along
	// several paths would take exponential time.
	policies map[member]*Policy
}

type member struct {
	owner  types.Object
	method string
}

// Read returns the wrappers of a package. A method with an invalid directive is reported
// and left out.
func Read(source Source, report finding.Report) *Package {
	p := &Package{Source: source, Locks: map[*types.Func]*Lock{}, wrappers: map[types.Object]*Wrapper{}}
	r := &reader{Package: p, report: report, own: map[types.Object][]*Method{}, defaults: map[types.Object][]defaultSetting{}, policies: map[member]*Policy{}}
	directives := map[*ast.File][]directive.Annotated{}
	defaults := map[*ast.File][]directive.Defaults{}
	for _, file := range source.Files {
		if IsOutput(file) {
			continue
		}
		read := directive.Read(source.Fset, file, report)
		if !strings.HasSuffix(r.fileName(file), "_test.go") {
			p.Written = append(p.Written, file)
			p.Waivers = append(p.Waivers, read.Waivers...)
			directives[file], defaults[file] = read.Annotated, read.Defaults
		}
	}
	slices.SortStableFunc(p.Waivers, func(a, b directive.Waiver) int { return cmp.Compare(a.End, b.End) })
	for _, file := range p.Written {
		r.readDefaults(file, defaults[file])
	}
	for _, file := range p.Written {
		r.readFile(file, withoutCopies(file, directives))
	}
	r.checkFallbacks()
	r.checkSpellings()
	r.collectWrappers()
	for _, w := range p.Wrappers {
		r.collectHandouts(w)
	}
	return p
}

// withoutCopies returns the directives of a file, except copies. A tool that extracts an
// interface from a struct copies the methods' comments, directives included. The struct's
// wrapper applies those already.
func withoutCopies(file *ast.File, directives map[*ast.File][]directive.Annotated) []directive.Annotated {
	if !directive.IsGenerated(file) {
		return directives[file]
	}
	return slices.DeleteFunc(slices.Clone(directives[file]), func(copied directive.Annotated) bool {
		for _, annotated := range directives {
			for _, original := range annotated {
				if copied.InInterface && !original.InInterface && original.Name.Name == copied.Name.Name {
					return true
				}
			}
		}
		return false
	})
}

func (r *reader) fileName(file *ast.File) string { return r.Fset.File(file.FileStart).Name() }

func (r *reader) readFile(file *ast.File, annotated []directive.Annotated) {
	if len(annotated) == 0 {
		return
	}
	scope := r.fileScope(file)
	for _, a := range annotated {
		function, _ := r.Info.Defs[a.Name].(*types.Func)
		if function == nil || Owner(function) == nil || Owner(function).Pkg() != r.Types {
			r.report.At(a.Name.Pos(), "%s does not compile: fix its declaration first", a.Name.Name)
			continue
		}
		lock := r.readLock(function, a.Directive, scope)
		r.Locks[function] = lock
		if lock != nil {
			owner := Owner(function)
			r.own[owner] = append(r.own[owner], &Method{
				Func: function, Signature: function.Signature(), Lock: lock,
				Policy: policyOf(function, lock), Constraint: r.constraintAt(function.Pos()),
			})
		}
	}
}

// fileAt returns the file of p.Written that contains pos, or nil.
func (r *reader) fileAt(pos token.Pos) *ast.File {
	for _, file := range r.Written {
		if file.FileStart <= pos && pos <= file.FileEnd {
			return file
		}
	}
	return nil
}

func (r *reader) constraintAt(pos token.Pos) string {
	file := r.fileAt(pos)
	return buildtag.Of(r.fileName(file), file)
}

func (r *reader) collectWrappers() {
	scope := r.Types.Scope()
	for _, name := range scope.Names() {
		object := scope.Lookup(name)
		methods := r.own[object]
		w := &Wrapper{Object: object}
		if named := r.declaredType(object); named != nil {
			methods = append(slices.Clip(methods), r.promotedMethods(named)...)
			w.Pointer = len(methods) > 0 && needsPointer(named)
		}
		if len(methods) == 0 || !r.namesAreFree(object) {
			continue
		}
		slices.SortFunc(methods, func(a, b *Method) int { return cmp.Compare(a.Func.Name(), b.Func.Name()) })
		w.Methods, w.Constraint = methods, r.constraintAt(object.Pos())
		w.summarize()
		r.Wrappers = append(r.Wrappers, w)
		r.wrappers[object] = w
	}
}

// declaredType returns the type that object declares, or nil if it is an alias, is not a
// type, or is not in one of the Written files.
func (r *reader) declaredType(object types.Object) *types.Named {
	name, ok := object.(*types.TypeName)
	if !ok || name.IsAlias() || r.fileAt(name.Pos()) == nil {
		return nil
	}
	named, _ := name.Type().(*types.Named)
	return named
}

// needsPointer reports whether the wrapper must embed *T and not T. It need not for an
// interface, or for a type whose methods all have value receivers. A struct with no
// methods of its own may be unsafe to copy, so it needs a pointer.
func needsPointer(named *types.Named) bool {
	if types.IsInterface(named) {
		return false
	}
	return named.NumMethods() == 0 || types.NewMethodSet(named).Len() < types.NewMethodSet(types.NewPointer(named)).Len()
}

// namesAreFree reports a declaration that has the name of object's wrapper or constructor,
// and returns true if there is none.
func (r *reader) namesAreFree(object types.Object) bool {
	for _, name := range []string{WrapperName(object.Name()), ConstructorName(object)} {
		if taken := r.Types.Scope().Lookup(name); taken != nil && r.fileAt(taken.Pos()) != nil {
			r.report.At(taken.Pos(), "the wrapper of %s needs the name %s: rename this declaration", object.Name(), name)
			return false
		}
	}
	return true
}
