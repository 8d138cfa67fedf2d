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

// Waiver is a //lock:direct comment: the bypass on or below its line is meant.
type Waiver struct {
	Start, End token.Pos // the first and last positions of the lines that it speaks of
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
		return result // its comments are copies of a struct's, whose wrapper applies them
	}
	owners := owners(file)
	for _, group := range file.Comments {
		lines, defaults, waivers := sortComments(group, report)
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

// IsGenerated is wider than [ast.IsGenerated], since ifacemaker lets its users
// word the header. Package stale of the runtime has the same pattern.
func IsGenerated(file *ast.File) bool { return headerMatches(file, byAnyTool) }

func headerMatches(file *ast.File, pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(file.Comments, func(group *ast.CommentGroup) bool {
		return group.Pos() < file.Package && group != file.Doc && pattern.MatchString(group.Text())
	})
}

// sortComments returns the group's lines of options, of defaults and of waivers,
// and reports the near misses among the rest.
func sortComments(group *ast.CommentGroup, report finding.Report) (lines, defaults, waivers []*ast.Comment) {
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

func whyMisplaced(fset *token.FileSet, file *ast.File, group *ast.CommentGroup) string {
	const move = ": put it directly above a function, a method or a method of a named interface"
	trailing, next := surroundings(fset, file, group.Pos())
	if trailing {
		return "a directive at the end of a line does nothing: put it on a line of its own, above the function"
	}
	apart := next != nil && line(fset, next.Pos()) > line(fset, group.End())+1
	switch next := next.(type) {
	case *ast.FuncDecl:
		if apart && !insideDecl(file, group.Pos()) {
			return "a blank line cuts the directive off from " + next.Name.Name + ": remove the blank line"
		}
	case *ast.GenDecl:
		if next.Tok == token.TYPE && !insideDecl(file, group.Pos()) {
			return "a directive on a type does nothing" + move + ", or begin it with " + DefaultsPrefix + " to share its options"
		}
		if !insideDecl(file, group.Pos()) {
			return "a directive on " + map[token.Token]string{token.VAR: "a variable", token.CONST: "a constant", token.IMPORT: "an import"}[next.Tok] + " does nothing" + move
		}
	case *ast.Field:
		if _, isFunc := next.Type.(*ast.FuncType); isFunc && apart && len(next.Names) == 1 {
			return "a blank line cuts the directive off from " + next.Names[0].Name + ": remove the blank line"
		}
	}
	return "a directive does nothing here" + move
}

func insideDecl(file *ast.File, pos token.Pos) bool {
	return slices.ContainsFunc(file.Decls, func(decl ast.Decl) bool { return decl.Pos() <= pos && pos < decl.End() })
}

// surroundings says whether code precedes a comment on its line, and which node follows it.
func surroundings(fset *token.FileSet, file *ast.File, comment token.Pos) (trailing bool, next ast.Node) {
	start := fset.File(comment).LineStart(line(fset, comment))
	for node := range ast.Preorder(file) {
		switch node.(type) {
		case *ast.File, *ast.CommentGroup, *ast.Comment:
			continue
		}
		if node.Pos() > comment {
			return trailing, node
		}
		trailing = trailing || node.Pos() >= start || start < node.End() && node.End() <= comment
	}
	return trailing, nil
}

func line(fset *token.FileSet, pos token.Pos) int { return fset.PositionFor(pos, false).Line }
