package child

import (
	"os"
	"os/exec"
)

// A group is, on Windows, just the program itself.
type group struct{ process *os.Process }

// RunIfKiller must be the first call of main. It does nothing on Windows.
func RunIfKiller() {}

func start(cmd *exec.Cmd) (*group, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &group{cmd.Process}, nil
}

func (g *group) signal(sig os.Signal) {
	// The console has sent Ctrl-C to the program too.
	if sig != os.Interrupt {
		_ = g.process.Kill() // it may have ended by itself
	}
}

func (*group) empty() bool { return true }

func (*group) close() {}
