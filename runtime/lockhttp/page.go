// Package lockhttp brings locks to net/http: a read-only [Page] of the
// process's holders and waiters, [WriteError], which answers a request whose
// lock failed, and the middleware [Idempotent].
package lockhttp

import (
	"context"
	_ "embed"
	"encoding/json"
	"html/template"
	"net/http"
	"strings"
	"sync"

	"github.com/lockgen/lockgen/runtime/internal/holds"
	"github.com/lockgen/lockgen/runtime/lock"
)

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Parse(pageSource))
})

// A Page shows who holds and who waits in this process, and the longest holds
// of the last ten minutes. It is a [lock.Observer], which any number of managers
// may share, and an [http.Handler].
//
// The page shows keys. Like /debug/pprof, it belongs on a port for operators.
type Page struct {
	tracker *holds.Tracker
}

// NewPage returns a page to give to [lock.WithObserver] and to serve, usually
// at /debug/locks.
func NewPage() *Page { return &Page{tracker: holds.NewTracker()} }

// Attach implements [lock.Attacher].
func (p *Page) Attach(m *lock.Manager) { p.tracker.Attach(m) }

// Observe implements [lock.Observer].
func (p *Page) Observe(_ context.Context, e lock.Event) {
	if e.Kind == lock.Released && !e.Leader {
		p.tracker.Finished(e.Name, e.Key, e.Duration)
	}
}

// ServeHTTP answers with HTML, or with JSON if the query has format=json or the
// client accepts application/json. The query q=TEXT keeps only the calls with
// TEXT in a key or in their name.
func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
		return
	}
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'")

	query := r.URL.Query()
	report := newReport(p.tracker, query.Get("q"))
	// Writing fails only once the client has gone.
	if query.Get("format") == "json" || strings.Contains(r.Header.Get("Accept"), "application/json") {
		header.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report)
		return
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	_ = pageTemplate().Execute(w, report)
}
