//go:build unix

package adoption

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A shell runs commands with a module cache and settings of its own.
type shell struct {
	dir, proxy string
	env        []string
}

func newMachine(t *testing.T, home string) shell {
	settings := strings.Split(shell{}.run(t, "go env GOMODCACHE GOPROXY"), "\n")
	// Dependencies come from the real cache where it has them.
	proxy := "file://" + filepath.Join(settings[0], "cache", "download") + "," + cmp.Or(settings[1], "off")
	return shell{proxy: proxy}.with(
		"GOMODCACHE="+filepath.Join(home, "modules"), "GOPROXY="+proxy, "GOSUMDB=off", "GOWORK=off",
		"GOFLAGS=-modcacherw -trimpath -buildvcs=false", // -trimpath lets runs share the build cache
		"GIT_CONFIG_GLOBAL="+filepath.Join(home, "gitconfig"), "GIT_ALLOW_PROTOCOL=file",
	)
}

func (sh shell) in(dir string) shell {
	sh.dir = dir
	return sh
}

func (sh shell) with(env ...string) shell {
	sh.env = slices.Concat(sh.env, env)
	return sh
}

// withBin has "go install" write to a new folder, which is searched first, followed by more.
func (sh shell) withBin(t *testing.T, more ...string) shell {
	bin := t.TempDir()
	return sh.with("GOBIN="+bin, "PATH="+strings.Join(slices.Concat([]string{bin}, more, []string{os.Getenv("PATH")}), ":"))
}

func (sh shell) run(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-eo", "pipefail", "-c", script, "bash"}, args...)...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = sh.dir, append(os.Environ(), sh.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

type codeBlock struct{ language, text string }

// blocks returns the blocks of code in one of the project's pages.
func blocks(t *testing.T, page string) (all []codeBlock) {
	t.Helper()
	text := strings.ReplaceAll(readFile(t, filepath.Join(root, page)), "\r\n", "\n")
	for _, match := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		all = append(all, codeBlock{match[1], match[2]})
	}
	return all
}

// block returns a page's first block in language that has word.
func block(t *testing.T, page, language, word string) string {
	t.Helper()
	for _, b := range blocks(t, page) {
		if b.language == language && strings.Contains(b.text, word) {
			return b.text
		}
	}
	t.Fatalf("%s has no %s block with %q", page, language, word)
	return ""
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func writeFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
