package redisstore

import (
	"embed"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var luaFiles embed.FS

var (
	locksScript   = newScript(lua("clock", "locks", "readers", "queue"))
	renewScript   = newScript(lua("clock", "readers", "renew"))
	recordsScript = newScript(lua("clock") + "local function locks()\n" + lua("locks", "readers", "queue") + "end\n" + lua("records"))
)

type script struct{ source, sha string }

func newScript(source string) *script { return &script{source, redis.NewScript(source).Hash()} }

// lua joins the named files.
func lua(names ...string) (source string) {
	for _, name := range names {
		text, _ := luaFiles.ReadFile("lua/" + name + ".lua") // they are embedded
		source += string(text)
	}
	return source
}
