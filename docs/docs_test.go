// Package docs_test holds the manual to the code.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("..")

// gap, alone on a line of an excerpt, stands for any number of lines.
const gap = "// ..."

func TestGoBlocksAreCompiledCode(t *testing.T) {
	var sources [][]string
	for _, text := range readFiles(t, isCompiled) {
		sources = append(sources, codeLines(text))
	}
	for name, page := range readFiles(t, isPage) {
		if name == "docs/tutorial.md" {
			continue // package test/adoption compiles and runs its blocks
		}
		for line, block := range goBlocks(page) {
			if !slices.ContainsFunc(sources, func(source []string) bool { return isExcerpt(block, source) }) {
				t.Errorf("%s:%d: this block is no excerpt of a compiled .go file%s", name, line, hint(block, sources))
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	link := regexp.MustCompile(`\]\(([^)#:\s]*)(?:#([^)\s]+))?\)`)
	pages := readFiles(t, isPage)
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			target, anchor := name, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			if _, err := fs.Stat(repository, target); err != nil || anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s: the link to %s#%s leads nowhere", name, target, anchor)
			}
		}
	}
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestIsExcerpt(t *testing.T) {
	source := codeLines("func f() {\r\n\ta()\n\n\tb()\n\tc()\n}\n")
	for block, want := range map[string]bool{
		"a()\nb()":               true,
		"func f() {\n// ...\n}":  true,
		"// ...\nc()\n// ...":    true,
		"a()\nc()":               false,
		"c()\n// ...\na()":       false,
		"a()\n// ...\na()":       false,
		"a()\nb()\nc()\n}\nd()":  false,
		"func f() {\n// ...\nd(": false,
	} {
		if got := isExcerpt(codeLines(block), source); got != want {
			t.Errorf("isExcerpt(%q) = %v, want %v", block, got, want)
		}
	}
}

func isPage(name string) bool {
	return path.Base(name) == "README.md" || name == "CHANGELOG.md" || strings.HasPrefix(name, "docs/") && path.Ext(name) == ".md"
}

// Of test data, only the golden cases that the generator accepts are compiled.
func isCompiled(name string) bool {
	return path.Ext(name) == ".go" && (!strings.Contains(name, "testdata/") || strings.HasPrefix(name, "test/testdata/golden/accepted/"))
}

func readFiles(t *testing.T, wanted func(name string) bool) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !wanted(name):
			return nil
		}
		text, err := fs.ReadFile(repository, name)
		if !strings.HasPrefix(string(text), "//go:build ignore") {
			files[name] = string(text)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

var goBlock = regexp.MustCompile("(?ms)^[ \t]*```go(?:lang)?\\b[^\n]*\n(.*?)^[ \t]*```")

// goBlocks returns a page's Go code by the line of each opening fence.
func goBlocks(page string) map[int][]string {
	blocks := map[int][]string{}
	for _, at := range goBlock.FindAllStringSubmatchIndex(page, -1) {
		blocks[strings.Count(page[:at[0]], "\n")+1] = codeLines(page[at[2]:at[3]])
	}
	return blocks
}

// codeLines drops indentation and blank lines.
func codeLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func isExcerpt(block, source []string) bool {
	run, rest := block, []string(nil)
	if i := slices.Index(block, gap); i >= 0 {
		run, rest = block[:i], block[i+1:]
	}
	for ; len(source) >= len(run); source = source[1:] {
		if slices.Equal(source[:len(run)], run) {
			return len(rest) == 0 || isExcerpt(rest, source[len(run):])
		}
	}
	return false
}

// hint names the line at which the block parts from every source.
func hint(block []string, sources [][]string) string {
	for n, line := range block {
		if !slices.ContainsFunc(sources, func(source []string) bool { return isExcerpt(block[:n+1], source) }) {
			return fmt.Sprintf("; none goes on with %q", line)
		}
	}
	return ""
}
