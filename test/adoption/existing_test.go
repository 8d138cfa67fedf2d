//go:build unix

package adoption

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/test/testserver"
)

// oldestGo is the last release of the oldest Go that the runtime supports.
const oldestGo = "go1.23.12"

// adoptInExistingService adds lockgen to a service with older libraries, which
// is built with the oldest Go, and has it hold a lock on a real Redis.
func adoptInExistingService(t *testing.T, sh shell) {
	redis := testserver.StartRedis(t)
	if err := os.CopyFS(sh.dir, os.DirFS("testdata/existing")); err != nil {
		t.Fatal(err)
	}
	goRoot := strings.TrimSpace(shell{dir: os.TempDir()}.with("GOTOOLCHAIN="+oldestGo).run(t, "go env GOROOT"))
	old := sh.withBin(t, filepath.Join(goRoot, "bin")).with("GOTOOLCHAIN=local", "GOROOT=")
	old.run(t, "go mod tidy")
	const versions = `grep -E '^(go|toolchain) ' go.mod && go list -m all`
	before := strings.Split(old.run(t, versions), "\n")
	goModBefore := strings.Fields(readFile(t, filepath.Join(sh.dir, "go.mod")))

	// The old go command would download a new one to build the generator. This one is at hand.
	old.with("PATH="+os.Getenv("PATH")).run(t, block(t, "README.md", "sh", "-replace"))
	if err := os.CopyFS(sh.dir, os.DirFS("testdata/adopted")); err != nil {
		t.Fatal(err)
	}
	out := old.run(t, `go mod tidy && go generate && lockgen -check ./... && go test ./... >&2 && go run . "$1"`, redis.Addr)
	if want := oldestGo + " order:1001 exists, and another process is told: busy\n"; out != want {
		t.Errorf("the service printed %q, want %q", out, want)
	}

	after := strings.Split(old.run(t, versions), "\n")
	for _, line := range before {
		if !slices.Contains(after, line) {
			t.Errorf("the service no longer has %q", line)
		}
	}
	for word := range strings.FieldsSeq(readFile(t, filepath.Join(sh.dir, "go.mod"))) {
		if strings.Contains(word, "/") && !slices.Contains(goModBefore, word) && !strings.HasSuffix(word, "lockgen/runtime") {
			t.Errorf("go.mod has gained %s", word)
		}
	}
}
