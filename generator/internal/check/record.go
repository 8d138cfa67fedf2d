package check

import (
	"go/types"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// checkRecordPrefixes reports two idempotent methods whose records can get the same key.
// That happens if one's constant prefix is the start of the other's: "pay:"+"refund:1"
// equals "pay:refund:"+"1". Two methods are compared only if shareBinary accepts their
// packages.
func checkRecordPrefixes(packages []*model.Package, shareBinary func(a, b *types.Package) bool, report finding.Report) {
	type user struct {
		function *types.Func
		prefix   string
	}
	var earlier []user
	for _, pkg := range packages {
		for _, function := range pkg.Annotated() {
			prefix := pkg.Locks[function].RecordPrefix()
			if prefix == "" {
				continue
			}
			if i := slices.IndexFunc(earlier, func(other user) bool {
				return (strings.HasPrefix(prefix, other.prefix) || strings.HasPrefix(other.prefix, prefix)) && shareBinary(other.function.Pkg(), function.Pkg())
			}); i >= 0 {
				other := earlier[i]
				report.At(pkg.Locks[function].Setting(directive.Idempotent).TextPos,
					"idempotent: the key of %s (%s) also begins with %q, so a call of one could be taken for a repeat of the other: choose another constant",
					model.Title(other.function), pkg.Line(other.function.Pos()), min(prefix, other.prefix))
			}
			earlier = append(earlier, user{function, prefix})
		}
	}
}
