package generator_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lockgen/lockgen/generator"
)

// A test or a build tool can run the checker without the command.
func ExampleCheck() {
	findings, err := generator.Check(context.Background(), generator.Config{Patterns: []string{"./testdata/typo"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range findings {
		fmt.Printf("line %d: %s\n", finding.Position.Line, finding.Message)
	}
	// Output:
	// line 3: this is a comment, not a directive, and would do nothing: write //lock:key="order:"+id
}
