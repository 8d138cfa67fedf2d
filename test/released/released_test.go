package released_test

import (
	"os/exec"
	"testing"

	"github.com/lockgen/lockgen/test/released"
)

func TestProgramIsBuiltAgainstTheRelease(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), released.Build(t, "testdata/hello")).Output()
	if err != nil || string(out) != "7" {
		t.Errorf("got %q and %v, want 7", out, err)
	}
}
