// Package spelling finds the name that was probably meant, for "did you mean".
package spelling

import "strings"

// Nearest returns the first of the candidates that is closest to name, if the difference
// is small enough to be a typing mistake. It ignores case.
func Nearest(name string, candidates []string) (string, bool) {
	typed := []rune(strings.ToLower(name))
	nearest, least := "", min(len(typed)/3, 2)+1
	for _, candidate := range candidates {
		meant := []rune(strings.ToLower(candidate))
		if candidate == name || max(len(typed)-len(meant), len(meant)-len(typed)) >= least {
			continue
		}
		if d := distance(typed, meant); d < least {
			nearest, least = candidate, d
		}
	}
	return nearest, nearest != ""
}

// distance counts the insertions, deletions, changes and swaps from a to b.
func distance(a, b []rune) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
