package buildtag

import (
	"context"
	"fmt"
	"go/build"
	"os/exec"
	"slices"
	"strings"
)

// maxTags bounds the search for a target, which tries every set of tags.
const maxTags = 10

// Target is a choice of platform and build tags.
type Target struct {
	OS, Arch string
	Cgo      bool
	Tags     []string
}

// Platforms lists what the go command can build for, the usual ones first.
func Platforms(ctx context.Context) ([]Target, error) {
	out, err := exec.CommandContext(ctx, "go", "tool", "dist", "list").Output()
	if err != nil {
		return nil, fmt.Errorf("go tool dist list: %w", err)
	}
	var platforms []Target
	for platform := range strings.FieldsSeq("linux/amd64 linux/arm64 darwin/arm64 windows/amd64 " + string(out)) {
		os, arch, _ := strings.Cut(platform, "/")
		platforms = append(platforms, Target{OS: os, Arch: arch})
	}
	return platforms, nil
}

// Satisfy returns a target under which condition holds. It tries no tags first, and then
// each set of the condition's tags.
func Satisfy(condition string, platforms []Target) (Target, bool) {
	tags := freeTags(condition, platforms)
	if len(tags) > maxTags {
		return Target{}, false
	}
	for set := range 1 << len(tags) {
		var chosen []string
		for i, tag := range tags {
			if set&(1<<i) != 0 {
				chosen = append(chosen, tag)
			}
		}
		for _, target := range platforms {
			target.Tags = chosen
			for _, target.Cgo = range []bool{false, true} {
				if target.holds(condition) {
					return target, true
				}
			}
		}
	}
	return Target{}, false
}

func (t Target) holds(condition string) bool {
	return matches(build.Context{
		GOOS: t.OS, GOARCH: t.Arch, CgoEnabled: t.Cgo, BuildTags: t.Tags,
		Compiler: "gc", ReleaseTags: build.Default.ReleaseTags,
	}, "p.go", condition)
}

// freeTags returns the tags of condition that -tags may set.
func freeTags(condition string, platforms []Target) []string {
	tags := strings.FieldsFunc(condition, func(r rune) bool { return strings.ContainsRune("&|!() ", r) })
	slices.Sort(tags)
	return slices.DeleteFunc(slices.Compact(tags), func(tag string) bool {
		return slices.Contains([]string{"cgo", "unix", "gc", "gccgo"}, tag) || strings.HasPrefix(tag, "go1.") ||
			slices.ContainsFunc(platforms, func(p Target) bool { return p.OS == tag || p.Arch == tag })
	})
}
