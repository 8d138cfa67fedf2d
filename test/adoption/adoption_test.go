//go:build unix

package adoption

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	modulePath  = "github.com/lockgen/lockgen"
	runtimePath = modulePath + "/runtime"
	root        = "../.."
)

func TestAdoption(t *testing.T) {
	home := t.TempDir()
	machine := newMachine(t, home)
	checkout := filepath.Join(home, "lockgen")
	machine.in(root).run(t, `mkdir "$1" && tar -c --exclude=.git --exclude=.tools --exclude=target . | tar -x -C "$1"`, checkout)
	machine.in(checkout).run(t, `git init -q -b main && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm test`)

	// shop returns a new module beside the checkout, with the README's program.
	shop := func(t *testing.T, generator string) shell {
		sh := machine.in(filepath.Join(home, filepath.Base(t.Name()))).withBin(t)
		program := strings.Replace(block(t, "README.md", "go", "func main()"), "go:generate lockgen", "go:generate "+generator, 1)
		writeFile(t, filepath.Join(sh.dir, "main.go"), program)
		sh.run(t, "go mod init shop")
		return sh
	}

	t.Run("checkout", func(t *testing.T) {
		sh := shop(t, "lockgen")
		sh.run(t, block(t, "README.md", "sh", "-replace"))
		runProgram(t, sh, "lockgen")
		checkVersionMismatch(t, sh)
		addEtcd(t, sh, "-replace")
	})
	t.Run("git", func(t *testing.T) {
		sh := shop(t, "lockgen").with("LOCKGEN_URL=file://"+checkout, "GOENV="+filepath.Join(home, "goenv"))
		sh.run(t, block(t, "README.md", "sh", "LOCKGEN_URL"))
		runProgram(t, sh, "lockgen")

		sh.run(t, block(t, "docs/install.md", "sh", "go get -tool"))
		sh.run(t, "go tool lockgen -check ./...")
		addEtcd(t, sh, "go get")
	})
	t.Run("zip", func(t *testing.T) {
		sh := shop(t, "lockgen")
		sh = sh.with("GOPROXY=file://" + publish(t, checkout, "v0.0.1") + "," + sh.proxy)
		sh.run(t, "go install "+modulePath+"/cmd/lockgen@v0.0.1 && go get "+runtimePath+"@v0.0.1")
		runProgram(t, sh, "lockgen")
		checkLinks(t, sh)
	})
	t.Run("tool", func(t *testing.T) {
		sh := shop(t, "go tool lockgen")
		sh.run(t, block(t, "docs/install.md", "sh", "-replace"))
		sh.run(t, block(t, "CHANGELOG.md", "sh", "-replace")) // all that a module of the first release needs
		runProgram(t, sh, "go tool lockgen")
	})
	t.Run("tutorial", func(t *testing.T) { followTutorial(t, shop(t, "lockgen")) })
	t.Run("existing", func(t *testing.T) {
		adoptInExistingService(t, machine.in(filepath.Join(home, "existing")))
	})
}

func runProgram(t *testing.T, sh shell, generator string) {
	if out := sh.run(t, "go mod tidy && go generate && go run . && "+generator+" -check ./..."); out != "created 1001 <nil>\n" {
		t.Errorf("the README's program printed %q", out)
	}
	if !strings.Contains(readFile(t, filepath.Join(sh.dir, "lock_gen.go")), block(t, "README.md", "go", "hold.Release")) {
		t.Error("lock_gen.go does not have the README's wrapper")
	}
}

// checkVersionMismatch passes the wrapper off as the work of an older and of a newer generator.
func checkVersionMismatch(t *testing.T, sh shell) {
	const tooOld, tooNew = "UpgradeLockgenAndRunGoGenerate", "UpgradeTheLockgenRuntime"
	name := filepath.Join(sh.dir, "lock_gen.go")
	wrapper := readFile(t, name)
	for version, fix := range map[string]string{"0": tooOld, "999": tooNew} {
		writeFile(t, name, regexp.MustCompile(`(?m)^.*generated\.Version .*$`).ReplaceAllStringFunc(wrapper, func(line string) string {
			return regexp.MustCompile(`\b\d+\b`).ReplaceAllString(line, version)
		}))
		message := sh.run(t, "! go build -o /dev/null . 2>&1")
		if strings.Contains(message, tooOld) == strings.Contains(message, tooNew) || !strings.Contains(message, fix) {
			t.Errorf("for version %s, want a message with only %s, and got:\n%s", version, fix, message)
		}
	}
}

// checkLinks holds a service to the dependencies of the store that it uses.
func checkLinks(t *testing.T, sh shell) {
	modules := func(packages string) []string {
		names := strings.Fields(sh.run(t, `go list -mod=mod -deps -f '{{with .Module}}{{.Path}}{{end}}' `+packages))
		slices.Sort(names)
		return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "shop" || name == runtimePath })
	}
	if linked := modules(". " + runtimePath + "/idempotency " + runtimePath + "/lockhttp " + runtimePath + "/sqlstore"); len(linked) > 0 {
		t.Errorf("a service on memstore or SQL links %v", linked)
	}
	if linked, want := modules(runtimePath+"/redisstore"), modules("github.com/redis/go-redis/v9"); !slices.Equal(linked, want) {
		t.Errorf("a service on Redis links %v, and go-redis alone %v", linked, want)
	}
}
