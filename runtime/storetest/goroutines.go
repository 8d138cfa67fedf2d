//go:build go1.26

package storetest

import (
	"context"
	"fmt"
	"reflect"
	"runtime/pprof"
	"strconv"
	"strings"

	"github.com/lockgen/lockgen/runtime/lock"
)

// labelGoroutines marks this goroutine. Those that it starts inherit the mark,
// which tells them from the goroutines of cases that run meanwhile.
func (w *world) labelGoroutines() {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("storetest", w.label())))
}

func (w *world) label() string { return fmt.Sprintf("%p", w) }

// goroutines counts those of this case that are inside the manager or the store.
func (w *world) goroutines() (count int, stacks string) {
	if len(w.processes) == 0 {
		return 0, ""
	}
	store := reflect.Indirect(reflect.ValueOf(w.processes[0].opened)).Type().PkgPath()
	manager := reflect.TypeFor[lock.Manager]().PkgPath()

	var profile strings.Builder
	w.must("listing goroutines", pprof.Lookup("goroutine").WriteTo(&profile, 1))
	_, groups, _ := strings.Cut(profile.String(), "\n")
	for group := range strings.SplitSeq(groups, "\n\n") {
		ours := strings.Contains(group, store+".") || strings.Contains(group, manager+".")
		if ours && strings.Contains(group, strconv.Quote(w.label())) && !strings.Contains(group, "testing.tRunner") {
			size, _, _ := strings.Cut(group, " ")
			n, err := strconv.Atoi(size)
			w.must("reading the goroutine profile", err)
			count, stacks = count+n, stacks+group+"\n\n"
		}
	}
	return count, stacks
}

func (w *world) wantNoGoroutines() {
	if w.Failed() {
		return
	}
	w.eventually(func() error {
		if n, stacks := w.goroutines(); n > 0 {
			return fmt.Errorf("%d goroutines outlive their managers and stores:\n%s", n, stacks)
		}
		return nil
	})
}
