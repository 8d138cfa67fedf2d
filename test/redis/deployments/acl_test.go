package deployments

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// documentedRules returns the ACL rules of docs/redis.md under the comments
// that begin with the given words.
func documentedRules(t *testing.T, topics ...string) (rules []any) {
	t.Helper()
	page, err := os.ReadFile("../../../docs/redis.md")
	must(t, err)
	for _, topic := range topics {
		match := regexp.MustCompile(`\n# ` + topic + `.*\n((?:ACL SETUSER locks .*\n)+)`).FindSubmatch(page)
		if match == nil {
			t.Fatalf("docs/redis.md has no ACL rules for %q", topic)
		}
		for rule := range strings.FieldsSeq(strings.ReplaceAll(string(match[1]), "ACL SETUSER locks", "")) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func asUser(t *testing.T, d redistest.Deployment, rules ...any) redistest.Deployment {
	t.Helper()
	for _, node := range d.Nodes {
		do(t, node, append([]any{"ACL", "SETUSER", "locks", "reset"}, rules...)...)
	}
	d.Options.Username, d.Options.Password = "locks", "PASSWORD"
	return d
}

// wantNoDenials also finds those that the store gets by without, such as of a
// message. go-redis introduces itself with CLIENT, and needs no answer.
func wantNoDenials(t *testing.T, d redistest.Deployment) {
	t.Helper()
	for _, node := range d.Nodes {
		for _, entry := range do(t, node, "ACL", "LOG").([]any) {
			if denied := fmt.Sprint(entry.(map[any]any)["object"]); !strings.HasPrefix(denied, "client") {
				t.Errorf("the documented permissions lack %s", denied)
			}
		}
	}
}

func TestDocumentedPermissionsOnACluster(t *testing.T) {
	t.Parallel()
	c := testserver.StartCluster(t)
	needRedis7(t, c.Nodes[0], "the rules name its commands")
	d := asUser(t, redistest.Cluster(c), documentedRules(t, "Locks", "A cluster", "WithRedisson", "lockctl")...)
	a, b := newProcess(t, d, redisstore.WithRedisson()), newProcess(t, d, redisstore.WithRedisson())
	wantPromptHandOver(t, a, b, key)

	tr := startTraffic(t, d, []string{key})
	m := newMigration(t, c, key)
	m.begin()
	m.moveKeys()
	m.finish()
	tr.awaitProgress()
	wantNoDenials(t, d)
}

func TestBothRisksDoWithoutInfo(t *testing.T) {
	t.Parallel()
	d := asUser(t, redistest.Lone(testserver.StartRedis(t)), append(documentedRules(t, "Locks"), "-info")...)
	must(t, newProcess(t, d, redisstore.WithEvictionRisk(), redisstore.WithFailoverRisk()).try(key))
}

func TestMissingPermissionsAreRefusals(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	for rule, reason := range map[string]string{
		"-info":     "INFO",
		"-evalsha":  "lacks a permission",
		"-hset":     "lacks a permission",
		"-pexpire":  "lacks a permission",
		"resetkeys": "lacks a permission",
		"resetpass": "WRONGPASS",
	} {
		t.Run(rule, func(t *testing.T) {
			d := asUser(t, redistest.Lone(server), append(documentedRules(t, "Locks"), rule)...)
			want(t, newProcess(t, d).try(key), lock.ErrRefused, reason)
			wantNothingLeft(t, d)
		})
	}
}
