// Package generator writes the wrappers that //lock: directives ask for, and
// checks that none of them is bypassed. It is the lockgen command as a library.
//
// A run loads the packages, reads their directives into a model, emits the
// wrappers, and checks the packages with those wrappers in place.
package generator

import (
	"context"
	"go/token"
	"go/types"

	"github.com/lockgen/lockgen/generator/internal/check"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/load"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// Config says which packages to work on.
type Config struct {
	Dir      string   // where patterns are resolved; empty for the current folder
	Patterns []string // as for the go command; none means "."
	Tags     []string // build tags

	// Header is put at the top of the output, as a comment: a licence, say.
	// If it is empty, any such comment that the output already has is kept.
	Header string
}

// Generate brings the packages' output up to date. If there are findings, it changes no
// file. The exception is when all the findings are about bare values that need wrapping:
// it then writes the output, because the fix needs the wrappers.
func Generate(ctx context.Context, config Config) ([]Finding, error) {
	r, changes, err := plan(ctx, config)
	if err != nil {
		return nil, err
	}
	for _, root := range r.roots {
		check.Package(root.model, check.Local, r.report)
	}
	if len(r.findings) > 0 {
		return r.sortedFindings(), nil
	}
	for _, change := range changes {
		if err := change.apply(); err != nil {
			return nil, err
		}
	}
	return r.sortedFindings(), nil
}

// Check writes nothing. It returns the findings of [Generate], and also stale
// output, wrappers that nothing constructs, and bypasses between packages.
func Check(ctx context.Context, config Config) ([]Finding, error) {
	r, changes, err := plan(ctx, config)
	if err != nil {
		return nil, err
	}
	// Invalid directives are left out of the output, which would then wrongly look stale.
	if len(r.findings) == 0 {
		r.reportStale(changes)
	}
	if err := r.reportSkipped(config.Tags); err != nil {
		return nil, err
	}
	program := check.Program{Whole: r.isWhole(config.Patterns), TxElsewhere: r.txElsewhere}
	for _, root := range r.roots {
		program.Packages = append(program.Packages, root.model)
	}
	program.Check(r.report)
	return r.sortedFindings(), nil
}

// plan loads the packages and works out which files must change. It writes nothing.
func plan(ctx context.Context, config Config) (*run, []change, error) {
	request := load.Request{Dir: config.Dir, Patterns: config.Patterns, Tags: config.Tags}
	if len(request.Patterns) == 0 {
		request.Patterns = []string{"."}
	}
	r := &run{
		fset: token.NewFileSet(), outputs: map[string]*output{}, summaries: map[types.Object]*model.Summary{},
		read: map[string]bool{}, varies: map[string]bool{}, header: asHeader(config.Header),
	}
	if err := r.load(ctx, request); err != nil {
		return nil, nil, err
	}
	if err := r.loadOtherTargets(ctx, request); err != nil {
		return nil, nil, err
	}
	changes, err := r.changes()
	return r, changes, err
}

// Option describes an option of the //lock: directive.
type Option struct {
	Name    string
	Value   string // such as DURATION or write|read
	Default string // empty if it has none
	Meaning string
}

// Options lists the options of the //lock: directive.
func Options() []Option {
	options := make([]Option, len(directive.Options))
	for i, o := range directive.Options {
		options[i] = Option{Name: o.Name, Value: o.Value, Default: o.Default, Meaning: o.Meaning}
	}
	return options
}
