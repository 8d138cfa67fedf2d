// Package api exports an internal type through an alias.
package api

import "github.com/lockgen/lockgen/test/testdata/golden/accepted/signature_types/api/internal/secret"

type Token = secret.Token
