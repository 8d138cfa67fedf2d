package analyzer_test

import (
	"golang.org/x/tools/go/analysis/passes/copylock"
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/lockgen/lockgen/generator/analyzer"
)

// A vet tool of your own can run the checker along with others. This example has no
// checked output, because Main expects to be run by go vet, and exits the process.
func Example() {
	unitchecker.Main(analyzer.Analyzer, copylock.Analyzer)
}
