package model

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
)

// defaultSetting is one option of a //lock:defaults line.
type defaultSetting struct {
	directive.Setting
	owner types.Object  // nil for the package
	scope exprkey.Scope // of the file where it is written
}

// readDefaults records the valid defaults of a file. Each is type-checked here, so that an
// error shows even if no method inherits the default.
func (r *reader) readDefaults(file *ast.File, all []directive.Defaults) {
	for _, defaults := range all {
		owner := r.Info.Defs[defaults.Type]
		if defaults.Invalid || owner == nil && defaults.Type != nil {
			continue
		}
		var receiver *types.Var
		if owner != nil {
			receiver = types.NewVar(owner.Pos(), r.Types, "", types.NewPointer(owner.Type()))
		}
		for _, setting := range defaults.Settings {
			d := defaultSetting{setting, owner, r.fileScope(file)}
			if i := slices.IndexFunc(r.defaults[owner], func(other defaultSetting) bool { return other.Name == d.Name }); i >= 0 {
				r.report.At(d.Pos, "%s has a default already, at %s: keep one", d.Name, r.Line(r.defaults[owner][i].Pos))
				continue
			}
			checker := &lockReader{Lock: &Lock{Values: map[string]*exprkey.Expr{}}, report: r.report}
			if checker.readIn(d.scopeWith(receiver), setting) {
				r.defaults[owner] = append(r.defaults[owner], d)
			}
		}
	}
}

// scopeWith returns the scope of the default. It has no parameters, so that the default
// means the same in every method. A type's default may refer to the receiver by any name
// that one of the type's methods gives it.
func (d defaultSetting) scopeWith(receiver *types.Var) *exprkey.Scope {
	scope := d.scope
	if d.owner == nil || Named(d.owner.Type()) == nil {
		return &scope
	}
	scope.Aliases = map[string]*types.Var{}
	for method := range Named(d.owner.Type()).Methods() {
		scope.Aliases[method.Signature().Recv().Name()] = receiver
	}
	return &scope
}

// inherit adds to a directive the defaults of its type, and then those of the package.
func (r *reader) inherit(l *lockReader) {
	for _, d := range slices.Concat(r.defaults[Owner(l.function)], r.defaults[nil]) {
		if !l.Takes(d.Option) {
			continue
		}
		// A default under another build constraint would make the wrapper depend on the
		// platform that generated it.
		if constraint := r.constraintAt(d.Pos); constraint != "" && constraint != r.constraintAt(l.function.Pos()) {
			l.report.At(d.Pos, "this default has the build constraint %s, and %s does not: move the default to a file with no constraint, or set %s on the method",
				constraint, Title(l.function), d.Name)
		}
		l.Settings = append(l.Settings, d.Setting)
		l.readIn(d.scopeWith(l.signature.Recv()), d.Setting)
	}
}
