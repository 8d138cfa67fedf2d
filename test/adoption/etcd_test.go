//go:build unix

package adoption

import (
	"path/filepath"
	"strings"
	"testing"
)

// addEtcd adds the etcd store to a service that has the runtime, by the commands that have
// word. It resolves every import, and leaves the slow compiling of gRPC to other tests.
func addEtcd(t *testing.T, sh shell, word string) {
	if modules := sh.run(t, "go list -m all"); strings.Contains(modules, "grpc") || strings.Contains(modules, "etcd") {
		t.Errorf("a service without the etcd store requires:\n%s", modules)
	}
	writeFile(t, filepath.Join(sh.dir, "etcd.go"), "package main\n\nimport _ \""+runtimePath+"/etcdstore\"\n")
	sh.run(t, block(t, "docs/etcd.md", "sh", word))
	sh.run(t, "go list -deps .")
}
