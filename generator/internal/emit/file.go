// Package emit writes wrappers as Go source.
package emit

import (
	"bytes"
	"cmp"
	"fmt"
	"go/token"
	"go/types"
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// File describes one file of output.
type File struct {
	Package    string
	Constraint string
	Parts      []Part

	// Declared holds every package-level name, including those of test files and of
	// other platforms. An import must not use one of these names.
	Declared map[string]bool
}

// Part is one piece of a wrapper: one method or, if Method is nil, the type and its
// constructor.
type Part struct {
	Wrapper *model.Wrapper
	Method  *model.Method
}

// Parts returns all the parts of a wrapper.
func Parts(w *model.Wrapper) []Part {
	var parts []Part
	if _, isType := w.Object.(*types.TypeName); isType {
		parts = append(parts, Part{Wrapper: w})
	}
	for _, method := range slices.Concat(w.Methods, w.Unlocked) {
		parts = append(parts, Part{w, method})
	}
	return parts
}

// Name identifies the part within its package.
func (p Part) Name() string {
	if p.Method == nil || p.Method.Func == p.Wrapper.Object {
		return p.Wrapper.Object.Name()
	}
	return p.Wrapper.Object.Name() + "." + p.Method.Func.Name()
}

// pos returns where an error in the part is reported.
func (p Part) pos() token.Pos {
	if p.Method != nil && p.Method.Lock != nil {
		return p.Method.Lock.Pos
	}
	return p.Wrapper.Object.Pos()
}

// Render returns the file's formatted source. It reports what cannot be
// written, such as a type that the package may not name.
func (f File) Render(report finding.Report) ([]byte, error) {
	parts := slices.SortedFunc(slices.Values(f.Parts), func(a, b Part) int { return cmp.Compare(a.Name(), b.Name()) })
	imports := newImports(f.Declared, parts)
	layouts := map[*model.Wrapper]*layout{}
	declarations := []jen.Code{versionCheck(imports)}
	for _, part := range parts {
		if layouts[part.Wrapper] == nil {
			layouts[part.Wrapper] = newLayout(part.Wrapper, f.Declared)
		}
		declarations = append(declarations, jen.Line().Add(writePart(part, layouts[part.Wrapper], imports, report)))
	}

	file := jen.NewFile(f.Package)
	file.HeaderComment(model.Header)
	if f.Constraint != "" {
		file.HeaderComment("//go:build " + f.Constraint)
	}
	file.Add(imports.declaration())
	for _, declaration := range declarations {
		file.Add(declaration)
	}
	var source bytes.Buffer
	if err := file.Render(&source); err != nil {
		return nil, fmt.Errorf("package %s: lockgen has a bug: %w", f.Package, err)
	}
	return source.Bytes(), nil
}

// codeVersion must be raised whenever generated code needs something new from the runtime.
// Package generated declares the range of versions that the runtime supports.
const codeVersion = 2

// versionCheck writes constants that compile only with a runtime that supports this file.
func versionCheck(imports *imports) jen.Code {
	generated := imports.name(exprkey.GeneratedPackage, "generated")
	return jen.Line().Comment("If one of these overflows, this file and the runtime do not match. Its name says what to do.").Line().
		Const().Defs(
		jen.Id("_").Id(generated).Dot("Version").Op("=").Id(generated).Dot("MaxVersionElseUpgradeTheLockgenRuntime").Op("-").Lit(codeVersion),
		jen.Id("_").Id(generated).Dot("Version").Op("=").Lit(codeVersion).Op("-").Id(generated).Dot("MinVersionElseUpgradeLockgenAndRunGoGenerate"),
	)
}

// writePart returns the code of one part. Parameters and local variables must not hide the
// imports and package-level names that the code uses, but those are known only after it is
// written. So the code is written again until it uses no new name.
func writePart(part Part, l *layout, imports *imports, report finding.Report) jen.Code {
	var code jen.Code
	var n *names
	for used := map[string]bool{}; n == nil || len(used) > n.usedAtStart; {
		n = newNames(part, imports, used)
		if part.Method == nil {
			code = l.declaration(n)
		} else {
			code = newFunction(part.Method, l, n).declaration()
		}
	}
	if n.problem != "" {
		report.At(part.pos(), "cannot write the wrapper of %s: %s", part.Name(), n.problem)
	}
	return code
}
