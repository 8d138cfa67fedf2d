package model

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/generator/internal/buildtag"
	"github.com/lockgen/lockgen/generator/internal/finding"
)

// promotedMethods returns the methods that named gets, with their directives,
// from the types that it embeds.
func (r *reader) promotedMethods(named *types.Named) []*Method {
	var set *types.MethodSet
	switch underlying := named.Underlying().(type) {
	case *types.Interface:
		if !underlying.IsMethodSet() {
			return nil
		}
		set = types.NewMethodSet(named)
	case *types.Struct:
		if !slices.ContainsFunc(slices.Collect(underlying.Fields()), (*types.Var).Embedded) {
			return nil
		}
		set = types.NewMethodSet(types.NewPointer(named))
	default:
		return nil
	}
	var methods []*Method
	for selection := range set.Methods() {
		function := selection.Obj().(*types.Func)
		if !function.Exported() && function.Pkg() != r.Types || r.ownMethod(named, function) != nil {
			continue
		}
		if method := r.promote(named, function); method != nil {
			methods = append(methods, method)
		}
	}
	return methods
}

func (r *reader) ownMethod(named *types.Named, function *types.Func) *Method {
	for _, method := range r.own[named.Obj()] {
		if method.Func.Name() == function.Name() {
			return method
		}
	}
	return nil
}

// promote returns the method of named, a type of this package, if function gets its
// directive from an embedded type. Otherwise it returns nil.
func (r *reader) promote(named *types.Named, function *types.Func) *Method {
	var method *Method
	for _, via := range r.embeddedSources(named, function) {
		policy := r.policyIn(via.From, function)
		if policy == nil {
			continue
		}
		if method != nil {
			if r.declarer(method.Promoted.From, function) != r.declarer(via.From, function) {
				r.report.At(named.Obj().Pos(), "%s gets a directive for %s from both %s and %s: declare the method here, with the directive that you want",
					named.Obj().Name(), function.Name(), method.Promoted.From.Obj().Name(), via.From.Obj().Name())
			}
			continue
		}
		if via.From.Obj().Pkg() == r.Types {
			via.Pointer = needsPointer(via.From.Origin())
		} else {
			via.Pointer = r.Imported(via.From.Obj()).Pointer
		}
		method = &Method{
			Func: function, Signature: function.Signature(), Promoted: &via, Policy: policy.through(via.Field),
			Constraint: buildtag.And(r.constraintAt(named.Obj().Pos()), policy.Constraint),
		}
	}
	return method
}

// declarer returns the declaration of the method that named has under function's name. Two
// embedded types with the same declarer bring the same directive, which is no conflict.
func (r *reader) declarer(named *types.Named, function *types.Func) *types.Func {
	object, _, _ := types.LookupFieldOrMethod(named, true, function.Pkg(), function.Name())
	return object.(*types.Func).Origin()
}

// policyIn returns the policy that the wrapper of named has for function, or nil.
func (r *reader) policyIn(named *types.Named, function *types.Func) *Policy {
	object := named.Obj()
	switch {
	case object.Pkg() != r.Types:
		return r.Summary(object).Policy(function.Name())
	case r.fileAt(object.Pos()) == nil:
		return nil // a wrapper, whose methods lock already
	}
	key := member{object, function.Id()}
	if policy, known := r.policies[key]; known {
		return policy
	}
	r.policies[key] = nil // in case the type embeds itself
	method := r.ownMethod(named, function)
	if method == nil {
		quiet := *r
		quiet.report = finding.Discard // collectWrappers reports any conflict when it reaches named
		method = quiet.promote(named.Origin(), function)
		if method == nil {
			return nil
		}
	}
	policy := method.Policy
	policy.Constraint = method.Constraint
	r.policies[key] = &policy
	return &policy
}

// embeddedSources returns the named types that named embeds directly, and that function
// may come from.
func (r *reader) embeddedSources(named *types.Named, function *types.Func) []Promotion {
	if structure, ok := named.Underlying().(*types.Struct); ok {
		_, path, _ := types.LookupFieldOrMethod(named, true, function.Pkg(), function.Name())
		if len(path) < 2 || Named(structure.Field(path[0]).Type()) == nil {
			return nil
		}
		field := structure.Field(path[0])
		return []Promotion{{From: Named(field.Type()), Field: field}}
	}
	if !types.IsInterface(named) {
		return nil
	}
	var embeddedSources []Promotion
	var add func(types.Type)
	add = func(t types.Type) {
		switch t := types.Unalias(t).(type) {
		case *types.Named:
			embeddedSources = append(embeddedSources, Promotion{From: t})
		case *types.Interface:
			for embedded := range t.EmbeddedTypes() {
				add(embedded)
			}
		}
	}
	add(r.definition(named.Obj()))
	return embeddedSources
}

// definition returns the right-hand side of a type's declaration: in
// "type B A", A and not its underlying type.
func (r *reader) definition(name *types.TypeName) types.Type {
	for _, decl := range r.fileAt(name.Pos()).Decls {
		if decl, ok := decl.(*ast.GenDecl); ok {
			for _, spec := range decl.Specs {
				if spec, ok := spec.(*ast.TypeSpec); ok && spec.Name.Pos() == name.Pos() {
					return r.Info.TypeOf(spec.Type)
				}
			}
		}
	}
	return nil
}
