package directive

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/generator/internal/finding"
)

// DefaultsPrefix begins a line of defaults.
const DefaultsPrefix = Prefix + "defaults"

// Defaults holds the options that the directives of a type or a package share.
type Defaults struct {
	Type *ast.Ident // nil for the package
	*Directive
}

func (f *File) readDefaults(fset *token.FileSet, file *ast.File, group *ast.CommentGroup, lines []*ast.Comment, report finding.Report) {
	switch name := documentedType(file, group); {
	case isTest(fset, file):
		report.At(lines[0].Pos(), "defaults in a test file do nothing: move them to another file")
	case name == nil && group.Pos() > file.Package:
		report.At(lines[0].Pos(), "defaults do nothing here: put them directly above a type that is not an alias, or above the package clause")
	default:
		f.Defaults = append(f.Defaults, Defaults{name, parse(lines, DefaultsPrefix, (*parser).checkDefaults, report)})
	}
}

// documentedType returns the name of the type whose doc comment group is, or nil.
func documentedType(file *ast.File, group *ast.CommentGroup) *ast.Ident {
	for _, decl := range file.Decls {
		if decl, ok := decl.(*ast.GenDecl); ok {
			for _, spec := range decl.Specs {
				spec, ok := spec.(*ast.TypeSpec)
				if ok && !spec.Assign.IsValid() && (spec.Doc == group || decl.Doc == group && len(decl.Specs) == 1) {
					return spec.Name
				}
			}
		}
	}
	return nil
}

// checkDefaults refuses a default for an option that changes what a lock or a record
// guarantees. Such an option must be visible on the method itself.
func (p *parser) checkDefaults() {
	inherited := slices.DeleteFunc(names(), func(name string) bool { return !lookup(name).Inherited })
	for _, s := range p.Settings {
		if !s.Inherited {
			p.report.At(s.Pos, "%s cannot be a default: write it on each method; the options that can are %s", s.Name, strings.Join(inherited, ", "))
		}
	}
}

// Takes reports whether a default applies to the directive: the directive does
// not set that option, and has a use for it.
func (d *Directive) Takes(option *Option) bool {
	switch {
	case d.Has(option.Name), option.Needs != "" && !d.Has(option.Needs):
		return false
	case option.Name == Wait, option.Name == Fail:
		return !d.Has(OnBusy)
	}
	return true
}
