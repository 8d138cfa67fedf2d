// Package template has the name of two of its imports.
package template

import (
	"context"
	html "html/template"
	random "math/rand/v2"
	"text/template"
	. "time"

	"github.com/lockgen/lockgen/test/testdata/golden/accepted/import_clashes/yaml.v3"
)

// These are the names of packages that wrappers import.
var lock, time, strconv = 1, 2, 3

type Pages struct{}

//lock:key="page:"+text.Name()+":"+safe.Name()+":"+draft lease=Minute
func (p *Pages) Render(ctx context.Context, text *template.Template, safe *html.Template, draft bool) error {
	return nil
}

//lock:key="node:"+node.Name+":"+at.Unix()
func (p *Pages) Shuffle(ctx context.Context, source *random.Rand, node yaml.Node, at Time) (Duration, error) {
	return 0, nil
}
