package check

import (
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// Program is a set of packages that are checked together.
type Program struct {
	Packages []*model.Package
	// Whole says that no other package is expected to use their wrappers.
	Whole bool
	// TxElsewhere says that a package outside the set imports one of [TxPackages].
	// A method may use its transaction there, where the checker cannot see it.
	TxElsewhere bool
}

// Check reports what [Package] does at depth [Full]. It adds the findings that need
// several packages: unused wrappers, unused transactions and clashing record prefixes.
func (whole Program) Check(report finding.Report) {
	p := newProgram(whole.Packages, Full, report)
	p.whole = whole.Whole
	p.check()
	p.checkConstructed()
	if whole.Whole && !whole.TxElsewhere {
		p.checkTransactions()
	}
	binaries := p.binaries
	checkRecordPrefixes(whole.Packages, func(a, b *types.Package) bool {
		linked := slices.ContainsFunc(binaries[a], func(main *types.Package) bool { return slices.Contains(binaries[b], main) })
		// Clashes within one package have been reported already.
		return a != b && (linked || len(binaries[a]) == 0 || len(binaries[b]) == 0)
	}, report)
}
