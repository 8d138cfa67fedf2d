package wrappers_test

import (
	"os/exec"
	"testing"

	"github.com/lockgen/lockgen/generator"
)

func TestGRPCServerStillRegisters(t *testing.T) {
	if testing.Short() {
		t.Skip("it downloads and compiles gRPC")
	}
	const dir = "../testdata/golden/accepted/grpc_server"
	if findings, err := generator.Check(t.Context(), generator.Config{Dir: dir}); err != nil || len(findings) > 0 {
		t.Fatal(findings, err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", ".")
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
