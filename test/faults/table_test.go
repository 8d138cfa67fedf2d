//go:build unix

package faults_test

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/lockgen/lockgen/test/faults/check"
	"github.com/lockgen/lockgen/test/faults/history"
)

// A row is the result of one deployment's campaign. It is zero if that did not run to its end.
type row struct {
	name string
	quota
	*check.Report
}

var columns = []struct {
	title string
	of    func(row) int
}{
	{"operations", func(r row) int { return r.operations }},
	{"faults", func(r row) int { return r.faults }},
	{"of them on servers", func(r row) int { return r.serverFaults }},
	{"of them shutdowns", func(r row) int { return r.Shutdowns }},
	{"idempotent effects", func(r row) int { return r.Effects }},
	{"tickets spent", func(r row) int { return r.TicketsSpent }},
	{"permits", func(r row) int { return r.PermitHolds }},
	{"`atleast=` holds", func(r row) int { return r.AtLeastHolds }},
	{"fallbacks", func(r row) int { return r.Outcomes[history.FellBack] }},
	{"told `ErrLost`", func(r row) int { return r.Outcomes[history.Lost] }},
	{"writes refused by token", func(r row) int { return r.RefusedByTokens }},
	{"paused holders excused", func(r row) int { return r.ExcusedPaused }},
	{"violations", func(r row) int { return len(r.Violations) }},
}

// writeTable writes the figures for docs/maintainers/campaign.md.
func writeTable(w io.Writer, rows []row) {
	line := func(first string, cell func(column int) string) {
		cells := []string{first}
		for i := range columns {
			cells = append(cells, cell(i))
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
	line(fmt.Sprint("seed ", *seed), func(i int) string { return columns[i].title })
	line("---", func(int) string { return "--:" })
	totals := make([]int, len(columns))
	for _, r := range rows {
		if r.Report == nil {
			continue
		}
		line(r.name, func(i int) string { return withCommas(columns[i].of(r)) })
		for i, column := range columns {
			totals[i] += column.of(r)
		}
	}
	line("**total**", func(i int) string { return withCommas(totals[i]) })
}

func withCommas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}
