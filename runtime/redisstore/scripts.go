package redisstore

import (
	"embed"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var luaFiles embed.FS

var (
	replicaStateSource, sweepSource = lua("replicastate"), lua("sweep")
	commonScripts                   = newScripts("")
)

type script struct{ source, sha string }

// scripts are those that run in batches.
type scripts struct{ locks, renew, records script }

// newScripts ends each script with the comment, which changes nothing but its hash.
func newScripts(comment string) *scripts {
	compile := func(parts ...string) script {
		source := "local call, KEYS, ARGV, skipped = redis.call, KEYS, ARGV, nil\n" + strings.Join(parts, "") + comment
		return script{source, redis.NewScript(source).Hash()}
	}
	grants := lua("grant", "readers", "backup", "queue")
	return &scripts{
		locks:   compile(lua("locks", "clock"), grants),
		renew:   compile(lua("clock", "readers", "backup", "renew")),
		records: compile(lua("clock"), "local function locks(skipped)\n", lua("locks"), grants, "end\n", lua("records")),
	}
}

func (s *scripts) of(v verb) *script {
	switch {
	case v == readRecord || v == swapRecord:
		return &s.records
	case v.renews():
		return &s.renew
	}
	return &s.locks
}

// lua joins the named files.
func lua(names ...string) (source string) {
	for _, name := range names {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // at start-up, and only if the source tree lacks the file
		}
		source += string(text)
	}
	return source
}
