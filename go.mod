module github.com/lockgen/lockgen

go 1.26.0

require (
	github.com/dave/jennifer v1.7.1
	github.com/expr-lang/expr v1.18.2
	github.com/golangci/plugin-module-register v0.1.2
	github.com/rogpeppe/go-internal v1.16.0
	golang.org/x/tools v0.53.0
)

require (
	github.com/google/go-cmp v0.7.0 // indirect
	golang.org/x/mod v0.43.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

tool github.com/lockgen/lockgen/cmd/lockgen
