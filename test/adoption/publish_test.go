//go:build unix

package adoption

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

// publish returns a folder that serves checkout as a module proxy would. Making
// the zip also checks that every file's name and size is allowed in a module.
func publish(t *testing.T, checkout, version string) (proxy string) {
	var archive strings.Builder
	if err := zip.CreateFromDir(&archive, module.Version{Path: modulePath, Version: version}, checkout); err != nil {
		t.Fatal(err)
	}
	goMod, err := os.ReadFile(filepath.Join(checkout, "go.mod"))
	if err != nil {
		t.Fatal(err)
	}
	proxy = t.TempDir()
	for name, text := range map[string]string{
		"list":            version + "\n",
		version + ".info": `{"Version":"` + version + `"}`,
		version + ".mod":  string(goMod),
		version + ".zip":  archive.String(),
	} {
		writeFile(t, filepath.Join(proxy, modulePath, "@v", name), text)
	}
	return proxy
}
