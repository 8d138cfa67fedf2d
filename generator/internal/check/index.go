package check

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// index says where each thing of the program is declared and mentioned.
type index struct {
	// mentions has the whole expression, such as s.repo or pkg.F. A return without
	// values counts as a mention of the named results. A method that is promoted from
	// an embedded interface counts as a mention of that field.
	mentions map[types.Object][]site
	declared map[*types.Func]function
	methods  map[string][]*types.Func // those with a body, by name

	dispatches     map[string][]site // mentions of methods of interfaces and wrappers, by name
	indirectCalls  []site            // calls of function values
	functionValues []site            // functions and literals that are used as values
	assertions     []site            // the operands of type assertions and type switches

	populated []site // the arguments of a container's Populate

	initial map[*types.Var]site // the initializers of package-level variables

	embedded map[types.Object]bool // the types that a struct embeds
	// copies maps a field to the fields that get its value when its struct is
	// converted to another type, or assigned to an identical unnamed type.
	copies  map[*types.Var][]*types.Var
	unnamed typeutil.Map // maps an unnamed struct type to the first identical one

	// These cache the results of valuesOf, constructedIn, managersIn, calls, readersOf,
	// implements, handouts and functions, in that order.
	values      map[function][]site
	constructed map[function][]types.Object
	managers    map[*types.Scope][]string
	callsOf     map[callsKey][]site
	readers     map[write][]site
	implemented map[[2]types.Type]bool
	handedOut   map[*types.Func][]model.Handout
	resolved    map[site][]function
}

func (p *program) buildIndex() {
	p.index = index{
		mentions: map[types.Object][]site{}, declared: map[*types.Func]function{}, methods: map[string][]*types.Func{},
		dispatches: map[string][]site{}, resolved: map[site][]function{}, initial: map[*types.Var]site{},
		embedded: map[types.Object]bool{}, copies: map[*types.Var][]*types.Var{}, callsOf: map[callsKey][]site{}, readers: map[write][]site{},
		implemented: map[[2]types.Type]bool{}, handedOut: map[*types.Func][]model.Handout{}, managers: map[*types.Scope][]string{},
		constructed: map[function][]types.Object{},
	}
	for _, c := range p.checkers {
		c.root = inspector.New(c.Written).Root()
		for cursor := range c.root.Preorder() {
			p.add(c.at(cursor))
		}
	}
}

func (x *index) add(s site) {
	switch node := s.Node().(type) {
	case *ast.Ident:
		x.addName(s, s.Info.Uses[node])
	case *ast.FuncDecl:
		if object, ok := s.Info.Defs[node.Name].(*types.Func); ok && node.Body != nil {
			x.declared[object] = function{object, s}
			if node.Recv != nil {
				x.methods[object.Name()] = append(x.methods[object.Name()], object)
			}
		}
	case *ast.StructType:
		x.addStruct(s)
	case *ast.FuncLit:
		x.addFunction(s)
	case *ast.CallExpr:
		if _, named := s.Info.Uses[nameOf(node.Fun)].(*types.Func); !named && s.Info.Types[node.Fun].IsValue() {
			x.indirectCalls = append(x.indirectCalls, s)
		}
		if s.Info.Types[node.Fun].IsType() && len(node.Args) == 1 {
			x.addCopy(s.nth(edge.CallExpr_Args, 0).value().typ(), s.value().typ())
		}
		if name := nameOf(node.Fun); name != nil && name.Name == "Populate" {
			for i := range node.Args {
				x.populated = append(x.populated, s.nth(edge.CallExpr_Args, i))
			}
		}
	case *ast.ValueSpec:
		for i, name := range node.Names {
			if v := s.variable(name); v != nil && !isLocal(v) && len(node.Values) == len(node.Names) {
				x.initial[v] = s.nth(edge.ValueSpec_Values, i)
			}
		}
	case *ast.TypeAssertExpr:
		x.assertions = append(x.assertions, s.child(edge.TypeAssertExpr_X))
	case *ast.ReturnStmt:
		if len(node.Results) == 0 {
			for result := range s.enclosingFunction().signature().Results().Variables() {
				x.mentions[result] = append(x.mentions[result], s)
			}
		}
	}
}

func (x *index) addStruct(s site) {
	t := s.value().typ()
	for _, field := range fieldsOf(t) {
		if field.Embedded() {
			x.embedded[typeName(field.Type())] = true
		}
	}
	if s.ParentEdgeKind() == edge.TypeSpec_Type {
		return
	}
	if first, known := x.unnamed.At(t).(types.Type); known {
		x.addCopy(first, t)
		x.addCopy(t, first)
	} else {
		x.unnamed.Set(t, t)
	}
}

// addCopy records that a struct of type from is copied, field by field, to one of type to.
func (x *index) addCopy(from, to types.Type) {
	sources, targets := fieldsOf(from), fieldsOf(to)
	for i := range min(len(sources), len(targets)) {
		x.copies[sources[i].Origin()] = append(x.copies[sources[i].Origin()], targets[i].Origin())
	}
}

func (x *index) addName(s site, object types.Object) {
	if s.ParentEdgeKind() == edge.SelectorExpr_Sel {
		s = s.parent()
	}
	switch object := object.(type) {
	case *types.Var:
		isFieldName := object.IsField() && s.ParentEdgeKind() == edge.KeyValueExpr_Key && s.selection() == nil
		if !isBasic(object.Origin().Type()) && !isFieldName {
			x.mentions[object.Origin()] = append(x.mentions[object.Origin()], s)
		}
	case *types.Func:
		x.addFunction(s)
		x.mentions[object.Origin()] = append(x.mentions[object.Origin()], s)
		if s.isDispatched(object) {
			x.dispatches[object.Name()] = append(x.dispatches[object.Name()], s)
		}
		if field := s.embeddedField(); field != nil && isAbstract(object) {
			x.mentions[field] = append(x.mentions[field], s)
		}
	}
}

func (x *index) addFunction(s site) {
	if whole, call := called(s.Cursor); call == nil {
		x.functionValues = append(x.functionValues, s.at(whole))
	}
}

// isDispatched reports whether method belongs to an interface or a wrapper, so that
// calling it runs another method of the same name.
func (c *checker) isDispatched(method *types.Func) bool {
	return isAbstract(method) || method.Signature().Recv() != nil && c.Wrapped(model.Owner(method)) != nil
}

// selection returns what s selects, or nil unless s is x.field or x.Method.
func (s site) selection() *types.Selection {
	selector, _ := s.Node().(*ast.SelectorExpr)
	return s.Info.Selections[selector]
}

// embeddedField returns the field from which a selection is promoted, or nil.
func (s site) embeddedField() (field *types.Var) {
	selection := s.selection()
	if selection == nil {
		return nil
	}
	holder := selection.Recv()
	for _, i := range selection.Index()[:len(selection.Index())-1] {
		field = fieldsOf(holder)[i]
		holder, field = field.Type(), field.Origin()
	}
	return field
}
