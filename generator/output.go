package generator

import (
	"fmt"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/lockgen/lockgen/generator/internal/buildtag"
	"github.com/lockgen/lockgen/generator/internal/emit"
	"github.com/lockgen/lockgen/generator/internal/load"
)

// output is the wrappers of one package, from all the loads of it.
type output struct {
	pkg  *load.Package
	file emit.File // with the parts of every constraint
	text []byte    // the rendered file; nil if a later load added parts
}

func (r *run) addOutput(pkg *load.Package, file emit.File, text []byte) {
	o := r.outputs[pkg.PkgPath]
	if o == nil {
		r.outputs[pkg.PkgPath] = &output{pkg: pkg, file: file, text: text}
		return
	}
	if len(file.Parts) > 0 {
		o.file.Package, o.file.Parts, o.text = file.Package, append(o.file.Parts, file.Parts...), nil
	}
}

// files splits the output by build constraint, and names the files.
func (o *output) files() map[string]emit.File {
	groups, seen := map[string][]emit.Part{}, map[[2]string]bool{}
	for _, part := range o.file.Parts {
		constraint := o.constraint(part)
		if id := [2]string{constraint, part.Name()}; !seen[id] {
			seen[id] = true
			groups[constraint] = append(groups[constraint], part)
		}
	}
	files := map[string]emit.File{}
	for _, constraint := range slices.Sorted(maps.Keys(groups)) {
		name := load.OutputName
		for n := 1; constraint != "" && len(groups) > 1 && (n == 1 || files[name].Parts != nil); n++ {
			name = constrainedName(constraint, n)
		}
		file := o.file
		file.Constraint, file.Parts = constraint, groups[constraint]
		files[name] = file
	}
	return files
}

// constraint returns the build constraint of a part. A wrapper type must be compiled
// whenever any of its methods is.
func (o *output) constraint(part emit.Part) string {
	if part.Method != nil {
		return part.Method.Constraint
	}
	var all []string
	for _, other := range o.file.Parts {
		_, isType := other.Wrapper.Object.(*types.TypeName)
		switch {
		case !isType || other.Wrapper.Object.Name() != part.Name():
		case other.Method != nil:
			all = append(all, other.Method.Constraint)
		case other.Wrapper.Constraint == "":
			return ""
		}
	}
	return buildtag.Or(all...)
}

// constrainedName returns the file name for a constraint. It ends in _gen.go, so that the
// go command does not take a word such as linux in it for a constraint.
func constrainedName(constraint string, attempt int) string {
	words := strings.FieldsFunc(strings.NewReplacer("!", " not ", "||", " or ").Replace(strings.ToLower(constraint)), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	if attempt > 1 {
		words = append(words, fmt.Sprint(attempt))
	}
	return "lock_" + strings.Join(words, "_") + "_gen.go"
}

// changes returns the writes and removals that bring every package's output up to date.
func (r *run) changes() ([]change, error) {
	var changes []change
	for _, path := range slices.Sorted(maps.Keys(r.outputs)) {
		o := r.outputs[path]
		wanted := map[string][]byte{}
		for path := range o.pkg.Outputs {
			wanted[path] = nil
		}
		files := o.files()
		for name, file := range files {
			text := o.text
			if text == nil || len(files) > 1 || file.Constraint != "" {
				var err error
				if text, err = file.Render(r.report); err != nil {
					return nil, err
				}
			}
			wanted[filepath.Join(o.pkg.Dir, name)] = text
		}
		if slices.ContainsFunc(o.file.Parts, hasDirective) {
			test, err := emit.Test(r.fset, o.file.Package, slices.Concat(o.pkg.Active, o.pkg.Inactive))
			if err != nil {
				return nil, err
			}
			wanted[filepath.Join(o.pkg.Dir, load.TestName)] = test
		}
		for _, path := range slices.Sorted(maps.Keys(wanted)) {
			if c, needed := r.change(o, path, wanted[path]); needed {
				changes = append(changes, c)
			}
		}
	}
	return changes, nil
}
