# The generator's longer checks. The ordinary tests run the fuzzers' seeds only.

FUZZTIME ?= 30s

.PHONY: golden corpus fuzz bench-generator

golden: ## Rewrite all generated code, and the generator's expected findings
	go -C test tool lockgen ./testdata/golden/accepted/...
	go build -o .tools/bin/lockgen ./cmd/lockgen && cd test/testdata/golden/accepted/grpc_server && $(CURDIR)/.tools/bin/lockgen
	for module in bench examples examples/frameworks test; do PATH=$(CURDIR)/.tools/bin:$$PATH go -C $$module generate ./... || exit; done
	go test ./generator -run TestGolden -update

corpus: ## Annotate all of grpc, pgx and go-redis, then generate and vet
	go test -tags corpus -count=1 -timeout 30m -v -run TestCorpus ./generator

fuzz: ## Fuzz directives and keys, for FUZZTIME each
	for target in FuzzDirective FuzzKey FuzzGrammar; do \
		go test ./generator/internal/emit -run '^$$' -fuzz $$target -fuzztime $(FUZZTIME) || exit; \
	done

bench-generator: ## Time lockgen beside stringer, and on 20 and 200 packages
	go test ./cmd/lockgen -run '^$$' -bench . -benchtime 10x
