//go:build unix

package adoption

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/test/testserver"
)

// followTutorial saves each Go block of the tutorial where its first line says, and
// runs the program at each block of output.
func followTutorial(t *testing.T, sh shell) {
	const page = "docs/tutorial.md"
	sh = sh.with("REDIS_ADDR=" + testserver.StartRedis(t).Addr)
	sh.run(t, "rm main.go")
	sh.run(t, block(t, "README.md", "sh", "-replace"))

	runs, last := 0, ""
	for _, b := range blocks(t, page) {
		switch b.language {
		case "go":
			header, code, _ := strings.Cut(b.text, "\n\n")
			name, isDirective := strings.CutSuffix(strings.TrimPrefix(header, "// "), ", in place of the directive")
			name = filepath.Join(sh.dir, name)
			if isDirective {
				code = regexp.MustCompile("//lock:.*\n").ReplaceAllLiteralString(readFile(t, name), code)
			}
			writeFile(t, name, code)
		case "text":
			if out := sh.run(t, block(t, page, "sh", "go run")); !strings.HasSuffix(out, b.text) {
				t.Fatalf("step %d printed %q, and the tutorial says %q", runs+1, out, b.text)
			}
			runs, last = runs+1, b.text
		}
	}
	if again := sh.run(t, "lockgen -check ./... && go run ."); runs != 4 || again != last {
		t.Errorf("after %d steps, a second run printed %q", runs, again)
	}
}
