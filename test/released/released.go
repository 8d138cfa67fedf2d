// Package released builds programs against the last release of lockgen, so that
// a test can run that release beside the current code, as a rolling deploy does.
package released

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Commit is the release. It is one module, whose packages have today's paths.
const Commit = "f8771769a0bfd259733d597d4a6cb85433dd91d9"

// Build compiles the main package in dir as part of the release's module, and
// returns the path of the program. The package may import whatever that module
// has or requires, and the release's own generator runs its go:generate lines.
// Keep dir under testdata, where the current module does not compile it.
//
// The program has no race detector, and stays in the user's cache folder until
// its source changes.
//
// If the checkout lacks the commit, Build skips the test. With
// LOCKGEN_REQUIRE_SERVERS set, as by make test, it fails.
func Build(tb testing.TB, dir string) string {
	tb.Helper()
	cache, module := checkOut(tb)
	program := filepath.Join(cache, digest(tb, dir)+".exe") // Windows needs the suffix
	create(tb, program, func(path string) {
		pkg, err := os.MkdirTemp(module, "program")
		check(tb, err)
		defer func() { check(tb, os.RemoveAll(pkg)) }()
		check(tb, os.CopyFS(pkg, os.DirFS(dir)))
		run(tb, pkg, "go", "generate", ".")
		run(tb, pkg, "go", "build", "-race=false", "-buildvcs=false", "-o", path, ".")
	})
	return program
}

// BuildOwn is [Build] for a main package that the release has, such as "cmd/lockctl".
func BuildOwn(tb testing.TB, pkg string) string {
	tb.Helper()
	cache, module := checkOut(tb)
	program := filepath.Join(cache, strings.ReplaceAll(pkg, "/", "-")+".exe")
	create(tb, program, func(path string) {
		run(tb, module, "go", "build", "-race=false", "-buildvcs=false", "-o", path, "./"+pkg)
	})
	return program
}

// checkOut returns the release's cache folder, and the folder in it that has its files.
func checkOut(tb testing.TB) (cache, module string) {
	tb.Helper()
	cache, err := os.UserCacheDir()
	check(tb, err)
	cache = filepath.Join(cache, "lockgen-released", Commit)
	check(tb, os.MkdirAll(cache, 0o755))

	module = filepath.Join(cache, "module")
	create(tb, module, func(path string) { extract(tb, path) })
	return cache, module
}

// create has write make the file or folder at path, unless it exists. It appears
// whole or not at all, since the tests of other packages share the cache.
func create(tb testing.TB, path string, write func(path string)) {
	tb.Helper()
	if exists(path) {
		return
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), "scratch")
	check(tb, err)
	defer func() { check(tb, os.RemoveAll(scratch)) }()
	draft := filepath.Join(scratch, filepath.Base(path))
	write(draft)
	err = os.Rename(draft, path)
	if !exists(path) { // otherwise this test or another has made it
		check(tb, err)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// extract writes the release's files to a new folder.
func extract(tb testing.TB, dir string) {
	tb.Helper()
	if err := exec.Command("git", "cat-file", "-e", Commit).Run(); err != nil {
		end := tb.Skipf
		if os.Getenv("LOCKGEN_REQUIRE_SERVERS") != "" {
			end = tb.Fatalf
		}
		end("this checkout lacks commit %s (%v); git fetch --unshallow gets it", Commit, err)
	}
	archive := dir + ".tar"
	check(tb, os.Mkdir(dir, 0o755))
	// In a subfolder, git would archive only that.
	root := run(tb, ".", "git", "rev-parse", "--show-toplevel")
	run(tb, root, "git", "archive", "--output", archive, Commit)
	run(tb, dir, "tar", "-xf", archive)
}

// digest hashes the names and contents of the files under dir.
func digest(tb testing.TB, dir string) string {
	tb.Helper()
	sum, files := sha256.New(), os.DirFS(dir)
	check(tb, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		fmt.Fprintf(sum, "%q %q\n", name, content)
		return err
	}))
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// run returns what a command prints, without the last line's end.
func run(tb testing.TB, dir, name string, args ...string) string {
	tb.Helper()
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("released: %v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("released: %v", err)
	}
}
