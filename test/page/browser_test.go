package page_test

import (
	"cmp"
	"context"
	"flag"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testserver"
)

var screenshot = flag.String("screenshot", "", "write a picture of the page to this `file`, given by its absolute path")

// inspector loads the page in a frame, and replaces itself with what it sees.
const inspector = `<!doctype html><iframe src="/page" width="1000" onload="
	const page = this.contentDocument;
	document.body.textContent = JSON.stringify({
		title: page.title,
		filter: page.querySelector('input').value,
		rows: [...page.querySelectorAll('tr')].map(row => [...row.cells].map(cell => cell.innerText.trim()).join('|')),
		intruders: page.querySelectorAll('script, img, b').length,
		overflows: [page.documentElement, ...page.querySelectorAll('.card')].some(e => e.scrollWidth > e.clientWidth),
	})"></iframe>`

// chromium opens the inspector, or with a path of /page the page itself. The
// page comes without its Content-Security-Policy, so that escaping alone is tested.
func chromium(t *testing.T, page, path string, flags ...string) string {
	t.Helper()
	program := testserver.Program(t, cmp.Or(os.Getenv("LOCKGEN_CHROMIUM"), "chromium"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/page" {
			_, _ = io.WriteString(w, page)
		} else {
			_, _ = io.WriteString(w, inspector)
		}
	}))
	defer server.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, slices.Concat([]string{
		"--headless", "--disable-gpu", "--user-data-dir=" + t.TempDir(),
		"--no-sandbox", // which does not start as root, as in containers
		"--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}, flags, []string{server.URL + path})...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Minute
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(out)
}

func TestPageInChromium(t *testing.T) {
	const markup = `k"><script>document.title='run'</script><img src=x><b>`
	var page string
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		s.start(s.locks, markup, markup, s.stay)
		time.Sleep(time.Second)
		s.start(s.locks, markup, "\x1b[31m\xff", s.stay)
		time.Sleep(time.Second)
		s.start(s.locks, markup, strings.Repeat("k", 1024), s.stay, lock.AlsoKeys("a", "b", "c", "d"))
		s.start(s.locks, "Next", markup, s.stay)
		s.start(s.locks, markup, strings.Repeat("long", 256), s.stay, lock.Shared())
		s.start(s.locks, "FilteredOut", "x", s.stay)
		time.Sleep(time.Second)
		page = s.get("/?q=" + url.QueryEscape(markup)).Body.String()
	})

	dom := chromium(t, page, "/", "--dump-dom")
	body := regexp.MustCompile(`(?s)<body>(.*)</body>`).FindStringSubmatch(dom)
	if body == nil {
		t.Fatalf("no body in %q", dom)
	}
	seen := decode[struct {
		Title, Filter string
		Rows          []string
		Intruders     int
		Overflows     bool
	}](t, html.UnescapeString(body[1]))

	if !strings.HasPrefix(seen.Title, "Locks on ") || seen.Filter != markup || seen.Intruders > 0 {
		t.Errorf("a key became markup: %+v", seen)
	}
	if seen.Overflows {
		t.Error("a long key pushes the table off the screen")
	}
	for _, want := range []string{
		"3s|" + markup + "|" + markup + "|write|1 waiting",
		`2s|"\x1b[31m\xff"|` + markup + "|write|",
		"1s|a 5 keys|" + markup + "|write|",
		"1s|" + markup + "|Next|write|" + markup,
		"3s|" + markup + "|" + markup + "|still held",
	} {
		if !slices.Contains(seen.Rows, want) {
			t.Errorf("no row %s among\n%s", want, strings.Join(seen.Rows, "\n"))
		}
	}
	if strings.Contains(strings.Join(seen.Rows, ""), "FilteredOut") {
		t.Error("the filter let another call through")
	}
}

// TestShopInHTML also takes the README's picture, under make screenshot.
func TestShopInHTML(t *testing.T) {
	var page string
	synctest.Test(t, func(t *testing.T) { page = troubledShop(t).get("/").Body.String() })
	for _, want := range []string{`class="stuck">47.3s`, "lost, still running", "re-entered", "no holder in this process", "released", "</html>"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if *screenshot != "" {
		// The picture should not name the machine that took it.
		page = regexp.MustCompile(`>[^<>]* · pid .*UTC<`).ReplaceAllString(page, ">orders-1 · pid 4172 · 2026-03-14 03:07:12 UTC<")
		chromium(t, page, "/page", "--screenshot="+*screenshot, "--window-size=1040,600", "--hide-scrollbars")
	}
}
