//go:build unix

package adoption

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

// publish returns a folder that serves the public modules of checkout as a module proxy
// would. Making a zip also checks that every file's name and size is allowed in a module.
func publish(t *testing.T, checkout, version string) (proxy string) {
	proxy = t.TempDir()
	for _, folder := range []string{".", "runtime"} {
		mod, dir := module.Version{Path: path.Join(modulePath, folder), Version: version}, filepath.Join(checkout, folder)
		var archive strings.Builder
		if err := zip.CreateFromDir(&archive, mod, dir); err != nil {
			t.Fatal(err)
		}
		for name, text := range map[string]string{
			"list":            version + "\n",
			version + ".info": `{"Version":"` + version + `"}`,
			version + ".mod":  readFile(t, filepath.Join(dir, "go.mod")),
			version + ".zip":  archive.String(),
		} {
			writeFile(t, filepath.Join(proxy, mod.Path, "@v", name), text)
		}
	}
	return proxy
}
