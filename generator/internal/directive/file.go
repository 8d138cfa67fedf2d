package directive

import (
	"go/ast"
	"go/token"
	"regexp"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/generator/internal/finding"
)

// File holds the directives of one source file.
type File struct {
	Annotated []Annotated
	Defaults  []Defaults
	Waivers   []Waiver
}

// Annotated is a function, a method or an interface method with a directive.
type Annotated struct {
	Name        *ast.Ident
	Directive   *Directive
	InInterface bool
}

// Waiver is a //lock:direct comment. It turns off the findings on its own line and, unless
// it follows code on that line, on the line below its comment group.
type Waiver struct {
	Start, End token.Pos // the first and last positions of the lines that it covers
}

// waiverOf returns the waiver of a comment in group.
func waiverOf(fset *token.FileSet, file *ast.File, group *ast.CommentGroup, comment *ast.Comment) Waiver {
	first, last := line(fset, comment.Pos()), line(fset, group.End())+1
	if trailing, _ := surroundings(fset, file, comment.Pos()); trailing {
		last = first
	}
	lines := fset.File(comment.Pos())
	waiver := Waiver{Start: lines.LineStart(first), End: file.FileEnd}
	if last < lines.LineCount() {
		waiver.End = lines.LineStart(last+1) - 1
	}
	return waiver
}

const waiverPrefix = Prefix + "direct"

// Read returns the directives of a file, and reports those that are misspelt
// or misplaced, and so would do nothing.
func Read(fset *token.FileSet, file *ast.File, report finding.Report) File {
	var result File
	if headerMatches(file, byIfacemaker) {
		return result // ifacemaker copied these comments from a struct, whose wrapper applies them
	}
	owners := owners(file)
	for _, group := range file.Comments {
		lines, defaults, waivers := classifyComments(group, report)
		for _, comment := range waivers {
			result.Waivers = append(result.Waivers, waiverOf(fset, file, group, comment))
		}
		if len(defaults) > 0 {
			result.readDefaults(fset, file, group, defaults, report)
		}
		if len(lines) == 0 {
			continue
		}
		name := owners[group]
		switch {
		case name == nil:
			report.At(lines[0].Pos(), "%s", whyMisplaced(fset, file, group))
		case isTest(fset, file):
			report.At(lines[0].Pos(), "no wrapper is generated for a test file: move %s to another file", name.Name)
		default:
			result.Annotated = append(result.Annotated, Annotated{name, parse(lines, Prefix, (*parser).checkCombination, report), insideDecl(file, group.Pos())})
		}
	}
	return result
}

func isTest(fset *token.FileSet, file *ast.File) bool {
	return strings.HasSuffix(fset.File(file.Pos()).Name(), "_test.go")
}

var (
	byIfacemaker = regexp.MustCompile(`(?i)generated (?:by|with|using) ifacemaker`)
	byAnyTool    = regexp.MustCompile(`(?i)generated|do ?n.?t edit`)
)

// IsGenerated reports whether a tool wrote the file. It accepts more headers than
// [ast.IsGenerated], because ifacemaker lets its users choose the text. The runtime's
// package stale must use the same pattern.
func IsGenerated(file *ast.File) bool { return headerMatches(file, byAnyTool) }

func headerMatches(file *ast.File, pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(file.Comments, func(group *ast.CommentGroup) bool {
		return group.Pos() < file.Package && group != file.Doc && pattern.MatchString(group.Text())
	})
}

// classifyComments sorts a group's directives into options, defaults and waivers. It
// reports any other comment that looks like a mistyped directive.
func classifyComments(group *ast.CommentGroup, report finding.Report) (lines, defaults, waivers []*ast.Comment) {
	annotated := slices.ContainsFunc(group.List, isDirective)
	for _, comment := range group.List {
		if !isDirective(comment) {
			reportNearMiss(comment, annotated, report)
			continue
		}
		switch words := strings.Fields(comment.Text); {
		case words[0] == DefaultsPrefix:
			defaults = append(defaults, comment)
		case words[0] != waiverPrefix:
			lines = append(lines, comment)
		case len(words) == 1:
			report.At(comment.Pos(), "%s needs a reason: say after it why no lock is needed", waiverPrefix)
		default:
			waivers = append(waivers, comment)
		}
	}
	return lines, defaults, waivers
}

// owners maps each comment that may hold a directive to what it documents.
func owners(file *ast.File) map[*ast.CommentGroup]*ast.Ident {
	owners := map[*ast.CommentGroup]*ast.Ident{}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			owners[decl.Doc] = decl.Name
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				for _, method := range interfaceMethods(spec) {
					if len(method.Names) == 1 {
						owners[method.Doc] = method.Names[0]
					}
				}
			}
		}
	}
	return owners
}

func interfaceMethods(spec ast.Spec) []*ast.Field {
	if spec, ok := spec.(*ast.TypeSpec); ok && !spec.Assign.IsValid() {
		if literal, ok := ast.Unparen(spec.Type).(*ast.InterfaceType); ok {
			return literal.Methods.List
		}
	}
	return nil
}
