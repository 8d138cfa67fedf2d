package generator

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/lockgen/lockgen/generator/internal/emit"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// change is a file to write or remove.
type change struct {
	*output
	path     string
	existed  bool
	old, new []byte // new is nil to remove the file
}

// change compares a file with the text that it should have. It reads the file again, since
// another lockgen process may have written it after this one loaded the package.
func (r *run) change(o *output, path string, text []byte) (c change, needed bool) {
	old, err := os.ReadFile(path)
	existed := !errors.Is(err, fs.ErrNotExist)
	if existed && (err != nil || !model.IsOutputText(old)) {
		r.reportFile(path, "lockgen did not write this file, but needs its name for output: rename the file", "")
		return change{}, false
	}
	clean := cleanText(string(old))
	if text != nil {
		text = append([]byte(cmp.Or(r.header, headerOf(clean))), text...)
	}
	return change{output: o, path: path, existed: existed, old: []byte(clean), new: text}, text == nil || clean != string(text)
}

// apply replaces the file in one step, so that no build sees half of it.
func (c change) apply() error {
	if c.new == nil {
		return os.RemoveAll(c.path) // unlike Remove, this succeeds if another process has removed it
	}
	// The leading dot hides the temporary file from a build that runs meanwhile.
	temporary := filepath.Join(filepath.Dir(c.path), "."+filepath.Base(c.path)+"."+rand.Text())
	err := os.WriteFile(temporary, c.new, 0o666)
	if err == nil {
		err = os.Rename(temporary, c.path)
	}
	if err != nil {
		_ = os.Remove(temporary) // it may not have been made
		return fmt.Errorf("writing %s: %w", c.path, err)
	}
	return nil
}

// reportStale reports each file that is out of date. If none is, it reports each package
// that does not compile, because the checker can miss bypasses in such a package.
func (r *run) reportStale(changes []change) {
	stale := false
	for _, c := range changes {
		name := filepath.Base(c.path)
		difference := string(diff.Diff(name, c.old, name+" (generated now)", c.new))
		switch {
		case c.new == nil:
			r.reportFile(c.path, "no directive needs this file any more: run go generate", "")
		case c.existed:
			r.reportFile(c.path, "the file is stale: run go generate", difference)
		case slices.ContainsFunc(c.file.Parts, hasDirective):
			r.reportFile(c.path, "the file is missing: run go generate, with a //go:generate line for lockgen in the package", "")
		default:
			continue // the package only embeds annotated types, and may not want wrappers
		}
		stale = true
	}
	for _, root := range r.roots {
		if len(root.Errors) > 0 && len(root.Active) > 0 && !stale {
			lines := slices.DeleteFunc(strings.Split(root.Errors[0].Msg, "\n"), func(line string) bool { return strings.HasPrefix(line, "#") })
			r.reportFile(r.path(root.Active[0]), "the package does not compile, so it cannot be checked: "+strings.Join(lines[:min(1, len(lines))], ""), "")
		}
	}
}

func hasDirective(part emit.Part) bool { return part.Method != nil && part.Method.Lock != nil }
