package storeurl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/cmd/lockctl/internal/storeurl"
)

func TestBadURLsNameTheFaultAndNoPassword(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1:6379":                                            "starts with redis://",
		"ops:hunter2@tcp(127.0.0.1)/shop":                           "starts with redis://",
		"host=127.0.0.1 password=hunter2":                           "starts with redis://",
		"http://ops:hunter2@127.0.0.1":                              "starts with redis://",
		"redis://ops:hunter2":                                       "malformed",
		"redis://ops:hunter2@127.0.0.1:port":                        "malformed",
		"redis://ops:hunter2%zz@127.0.0.1":                          "percent-encode",
		"redis://ops:1/hunter2@127.0.0.1":                           "percent-encode",
		"redis://ops:1?hunter2@127.0.0.1":                           "percent-encode",
		"redis://ops:1#hunter2@127.0.0.1":                           "percent-encode",
		"redis://ops:x@hunter2/@127.0.0.1":                          "percent-encode",
		"redis://ops:hunter2@127.0.0.1?prefix=100%":                 "percent-encode",
		"redis://ops:hunter2@127.0.0.1?prefx=a":                     "unexpected option: prefx",
		"redis://ops:hunter2@127.0.0.1?redisson":                    "redisson must be true or false",
		"redis://ops:hunter2@127.0.0.1?tls_ca=ca.pem":               "unexpected option: tls_ca",
		"rediss://ops:hunter2@127.0.0.1?tls_ca=none.pem":            "none.pem",
		"rediss://ops:hunter2@127.0.0.1?tls_ca=tls.go":              "holds no PEM certificate",
		"rediss+cluster://ops:hunter2@127.0.0.1?tls_cert=tls.go":    "tls_cert and tls_key",
		"redis+sentinel://127.0.0.1?password=hunter2":               "master_name",
		"redis+sentinel://127.0.0.1?master_name=m&route_randomly=1": "locks need the primary",
		"postgres://ops:hunter2@127.0.0.1?sslmode=x":                "sslmode is invalid",
		"postgres://127.0.0.1?sslmode=x&sslpassword=hunter2":        "sslmode is invalid",
		"mysql://ops:hunter2@127.0.0.1/shop?timeout=soon":           "soon",
		"mysql://ops@127.0.0.1/shop?password=hunter2":               "goes before the host",
		"zk://ops:hunter2@127.0.0.1?session_timeout=5":              "session_timeout",
		"zk://ops:hunter2@127.0.0.1?tls_ca=ca.pem":                  "takes only",
		"etcd://ops:hunter2@127.0.0.1?tls_ca=ca.pem":                "takes only",
		"etcd://ops:hunter2@127.0.0.1/locks":                        "no path",
		"etcds://ops:hunter2@127.0.0.1?tls_ca=none.pem":             "none.pem",
	} {
		_, _, err := storeurl.Open(address)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}

func TestAMistypedSQLitePathCreatesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "typo.db")
	if _, _, err := storeurl.Open("sqlite:" + path); err == nil || !strings.Contains(err.Error(), "typo.db") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("the file was created")
	}
}
