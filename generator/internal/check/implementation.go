package check

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// candidate is a method of a type that may have to run through a wrapper.
type candidate struct {
	method *types.Func
	owner  types.Object // the annotated struct that has the method, or nil

	// usableAs lists the annotated interfaces that the type could be used as.
	usableAs []types.Object
}

// implementation is a type that the program uses as an annotated interface. Having the
// methods is not enough, since a server and a job may both have Run.
type implementation struct {
	whole types.Object // the type; nil for a struct without a name
	of    types.Object // the interface
}

// candidatesOf returns the methods of t or *t that may have to run through a wrapper.
func (c *checker) candidatesOf(t types.Type) []candidate {
	t = pointee(t)
	found, known := c.candidates[t]
	if known || isTypeParameter(t) {
		return found
	}
	if !types.IsInterface(t) {
		found = c.annotatedMethods(t, t)
	}
	for _, i := range c.interfaces {
		if !c.implements(t, i.Type()) || typeName(t) != nil && c.waivedAt(typeName(t).Pos()) && c.Summary(typeName(t)) == nil {
			continue
		}
		for _, policy := range c.Summary(i).Policies {
			method := methodOf(t, i.Pkg(), policy.Method)
			if method == nil || !types.IsInterface(t) && (c.isDispatched(method) || c.decorates(t, method, i)) {
				continue
			}
			j := slices.IndexFunc(found, func(other candidate) bool { return other.method == method })
			if j < 0 {
				j, found = len(found), append(found, candidate{method: method})
			}
			found[j].usableAs = append(found[j].usableAs, i)
		}
	}
	c.candidates[t] = found
	return found
}

// annotatedMethods returns the annotated methods that the type whole gets from part, which
// is whole itself or a type that it embeds.
func (c *checker) annotatedMethods(whole, part types.Type) (found []candidate) {
	name := typeName(part)
	if name == nil {
		for _, field := range fieldsOf(part) {
			if field.Embedded() {
				found = append(found, c.annotatedMethods(whole, field.Type())...)
			}
		}
		return found
	}
	if c.Summary(name) == nil {
		return nil
	}
	for _, policy := range c.Summary(name).Policies {
		if method := methodOf(whole, name.Pkg(), policy.Method); method != nil && !isAbstract(method) {
			found = append(found, candidate{method: method, owner: name})
		}
	}
	return found
}

// noteImplementation records that t is used as i.
func (c *checker) noteImplementation(t types.Type, i types.Object) {
	for _, candidate := range c.candidatesOf(t) {
		entry := implementation{typeName(t), i}
		if slices.Contains(candidate.usableAs, i) && !slices.Contains(c.implementations[candidate.method], entry) {
			c.implementations[candidate.method] = append(c.implementations[candidate.method], entry)
		}
	}
}

// noteSoleImplementations finds implementations in a package that never uses them as the
// interface, because other packages do the wiring. If an interface has several methods and
// exactly one type of its package has them all, that type counts.
func (c *checker) noteSoleImplementations() {
	for _, i := range annotatedInterfaces(c.Package, c.Types) {
		var found []types.Type
		for _, name := range c.Types.Scope().Names() {
			object, ok := c.Types.Scope().Lookup(name).(*types.TypeName)
			if ok && !object.IsAlias() && !types.IsInterface(object.Type()) &&
				slices.ContainsFunc(c.candidatesOf(object.Type()), func(m candidate) bool { return slices.Contains(m.usableAs, i) }) {
				found = append(found, object.Type())
			}
		}
		if len(found) == 1 && i.Type().Underlying().(*types.Interface).NumMethods() > 1 && !c.isImplemented(i) {
			c.noteImplementation(found[0], i)
		}
	}
}

func (p *program) isImplemented(i types.Object) bool {
	for _, entries := range p.implementations {
		if slices.ContainsFunc(entries, func(entry implementation) bool { return entry.of == i }) {
			return true
		}
	}
	return false
}

// implementationOf returns the annotated interface that gives a method of t its directive.
// t may be the implementation, a type that embeds it, or the embedded type that declares
// the method.
func (p *program) implementationOf(t types.Type, method *types.Func) (implementation, bool) {
	owner, name := model.Owner(method), typeName(t)
	for _, entry := range p.implementations[method.Origin()] {
		if entry.whole == name || owner == entry.whole || owner == name {
			return entry, true
		}
	}
	return implementation{}, false
}

// isGeneratedWith reports whether s is in the generated file that declares t. A generated
// mock passes itself to its library, and the user could not fix a finding there.
func (s site) isGeneratedWith(t types.Type) bool {
	for cursor := range s.Enclosing((*ast.File)(nil)) {
		file := cursor.Node().(*ast.File)
		return typeName(t) != nil && within(typeName(t).Pos(), file) && ast.IsGenerated(file)
	}
	return false
}
