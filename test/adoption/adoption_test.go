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

const (
	modulePath = "github.com/lockgen/lockgen"
	root       = "../.."
)

const redisService = `package main

import (
	"github.com/lockgen/lockgen/runtime/redisstore"
	_ "github.com/lockgen/lockgen/runtime/idempotency"
)

func main() { redisstore.New(nil) }
`

func TestInstall(t *testing.T) {
	home := t.TempDir()
	machine := newMachine(t, home)
	checkout := filepath.Join(home, "lockgen")
	machine.in(root).run(t, `mkdir "$1" && git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$1"`, checkout)
	machine.in(checkout).run(t, `git init -q -b main && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm test`)

	for name, install := range map[string]func(*testing.T, shell) shell{
		"checkout": func(t *testing.T, sh shell) shell {
			sh.run(t, readmeBlock(t, "sh", "-replace"))
			return sh
		},
		"git": func(t *testing.T, sh shell) shell {
			sh = sh.with("LOCKGEN_URL=file://"+checkout, "GOENV="+filepath.Join(home, "goenv"))
			sh.run(t, readmeBlock(t, "sh", "LOCKGEN_URL"))
			return sh
		},
		"zip": func(t *testing.T, sh shell) shell {
			const version = "v0.0.1"
			sh = sh.with("GOPROXY=file://" + publish(t, checkout, version) + "," + sh.proxy)
			sh.run(t, "go get -tool "+modulePath+"/cmd/lockgen@"+version)
			return sh
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(home, "shop-"+name)
			writeFile(t, filepath.Join(dir, "main.go"), readmeBlock(t, "go", "func main()"))
			sh := machine.in(dir)
			sh.run(t, "go mod init shop")
			sh = install(t, sh)

			if out := sh.run(t, "go generate && go run . && go tool lockgen -check ./..."); out != "created 1001 <nil>\n" {
				t.Errorf("the README's program printed %q", out)
			}
			if wrapper := readmeBlock(t, "go", "hold.Release"); !strings.Contains(sh.run(t, "cat lock_gen.go"), wrapper) {
				t.Error("lock_gen.go does not have the README's wrapper")
			}
			if name == "zip" {
				checkLinks(t, sh)
			}
		})
	}
}

// checkLinks holds a service to the dependencies of the store that it uses.
func checkLinks(t *testing.T, sh shell) {
	modules := func(packages string) []string {
		names := strings.Fields(sh.run(t, `go list -mod=mod -deps -f '{{with .Module}}{{.Path}}{{end}}' `+packages))
		slices.Sort(names)
		return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "shop" || name == modulePath })
	}
	if linked := modules(". " + modulePath + "/runtime/idempotency " + modulePath + "/runtime/lockhttp"); len(linked) > 0 {
		t.Errorf("a service on memstore links %v", linked)
	}
	writeFile(t, filepath.Join(sh.dir, "onredis", "main.go"), redisService)
	if linked, want := modules("./onredis"), modules("github.com/redis/go-redis/v9"); !slices.Equal(linked, want) {
		t.Errorf("a service on Redis links %v, and go-redis alone %v", linked, want)
	}
}

// readmeBlock returns the README's one block of code in language that has word.
func readmeBlock(t *testing.T, language, word string) string {
	t.Helper()
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	text := strings.ReplaceAll(string(readme), "\r\n", "\n")
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		if strings.Contains(block[1], word) {
			return block[1]
		}
	}
	t.Fatalf("the README has no %s block with %q", language, word)
	return ""
}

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

func writeFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
