package generator

import (
	"go/build"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/generator/internal/load"
)

// generateLine matches a line that runs lockgen, or was meant to: it may be
// indented or have a space. The groups are the comment's start and the arguments.
var generateLine = regexp.MustCompile(`(?m)^([ \t]*//[ \t]*|//)go:generate[ \t](?:.*[ \t/"])?lockgen(?:@\S+|\.exe)?"?(?:[ \t](.*))?$`)

// reportSkipped reports each package with directives that no //go:generate line covers. A
// module with no such line at all must run lockgen some other way, so it gets no finding.
func (r *run) reportSkipped(tags []string) error {
	context := build.Default
	context.BuildTags = append([]string{"generate"}, tags...)
	var patterns []string
	usesGenerate := map[string]bool{} // by the module's folder
	read := map[string]bool{}         // by folder
	for _, root := range r.roots {
		// A line that covers a package is most often in it, or above it.
		for dir := root.Dir; root.Module != nil && !read[dir] && strings.HasPrefix(dir, root.Module.Dir); dir = filepath.Dir(dir) {
			read[dir] = true
			found, hasLine, err := generatePatterns(context, dir)
			if err != nil {
				return err
			}
			patterns = append(patterns, found...)
			if hasLine {
				usesGenerate[root.Module.Dir] = true
			}
		}
	}
	for _, root := range r.roots {
		annotated := root.model.Annotated()
		covers := func(pattern string) bool {
			return matches(pattern, filepath.ToSlash(root.Dir)) || matches(pattern, root.PkgPath)
		}
		if len(annotated) > 0 && root.Module != nil && usesGenerate[root.Module.Dir] && !slices.ContainsFunc(patterns, covers) {
			r.findings = append(r.findings, Finding{
				Position: r.fset.Position(root.model.Locks[annotated[0]].Pos),
				Message:  "go generate skips this package, so its wrappers would go stale: add the line //go:generate lockgen to one of its files",
			})
		}
	}
	return nil
}

// generatePatterns returns what go generate runs lockgen on from a folder:
// import paths, and folders with forward slashes.
func generatePatterns(context build.Context, dir string) (patterns []string, hasLine bool, err error) {
	files, err := load.GoFiles(dir)
	if err != nil {
		return nil, false, err
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, false, err
		}
		if !strings.Contains(string(text), "go:generate") {
			continue
		}
		for _, line := range generateLine.FindAllStringSubmatch(cleanText(string(text)), -1) {
			hasLine = true
			if active, _ := context.MatchFile(dir, filepath.Base(file)); active && line[1] == "//" {
				patterns = append(patterns, linePatterns(filepath.ToSlash(dir), strings.Fields(line[2]))...)
			}
		}
	}
	return patterns, hasLine, nil
}

// linePatterns returns the package patterns among the arguments of one //go:generate line
// in dir.
func linePatterns(dir string, arguments []string) (patterns []string) {
	for i := 0; i < len(arguments); i++ {
		switch argument := strings.Trim(arguments[i], `"`); {
		case slices.Contains([]string{"-tags", "-header", "--tags", "--header"}, argument):
			i++
		case strings.HasPrefix(argument, "-"):
		case build.IsLocalImport(argument):
			patterns = append(patterns, path.Join(dir, argument))
		case argument == "all" || argument == "work" || strings.Contains(argument, "$"):
			patterns = append(patterns, "...")
		default:
			patterns = append(patterns, argument)
		}
	}
	if len(patterns) == 0 {
		return []string{dir}
	}
	return patterns
}

// matches reports whether name matches a package pattern. As for the go command, ...
// matches any text, and x/... also matches x.
func matches(pattern, name string) bool {
	expression := strings.NewReplacer(`/\.\.\.`, `(?:/.*)?`, `\.\.\.`, `.*`).Replace(regexp.QuoteMeta(pattern))
	return pattern == name || strings.Contains(pattern, "...") && regexp.MustCompile("^"+expression+"$").MatchString(name)
}
