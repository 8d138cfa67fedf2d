# Run "make" for a list of the targets. Those of one topic are in mk/.

SHELL := bash
.DEFAULT_GOAL := help

# What scripts/tools.sh installs without a system package manager.
export PATH := $(PATH):$(CURDIR)/.tools/bin:$(CURDIR)/.tools/conda/bin

# The linter's cache keeps absolute paths. Shared with a checkout that has gone,
# it reports findings in files that it can no longer read.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . \( -name testdata -o -name '.?*' \) -prune -o -name go.mod -print)))

# Runs a command in every module, or in those named, and fails if it failed in any.
in-modules = @failed=0; for m in $(or $(2),$(MODULES)); do echo "$$m: $(1)"; (cd $$m && $(1)) || failed=1; done; exit $$failed

# go-zookeeper v1.0.4 races with itself when it connects: sendSetWatches reads
# lastZxid while recvLoop writes it. Only that package is left uninstrumented.
RACE_FLAGS := $(shell go env GOFLAGS) -gcflags=github.com/go-zookeeper/zk=-race=false

# Here a missing server fails its test. Most tests wait on servers and leases,
# so more run at once than there may be cores.
GOTEST := GOFLAGS='$(RACE_FLAGS)' LOCKGEN_REQUIRE_SERVERS=1 go test -race -count=1 -parallel=8

# These keep real leases of 2 s alive or use every core, so they get the machine to themselves.
TIMED := $(addprefix github.com/lockgen/lockgen/,runtime/memstore \
	$(addprefix test/,redis redis/deployments sql zookeeper etcd))

.PHONY: help test tools lint cross race

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /|/' | sort | awk -F'|' '{printf "%-20s %s\n", $$1, $$2}'

test: tools ## Install what is missing, then lint, cross-build and run all tests
	@$(MAKE) --no-print-directory lint
	@$(MAKE) --no-print-directory cross
	@$(MAKE) --no-print-directory race
	@$(MAKE) --no-print-directory test-oldest

tools: ## Install the servers and programs that the tests need
	@scripts/tools.sh

lint: ## Build, vet and lint every module, and check the generated code
	$(call in-modules,go build -o /dev/null ./...)
	$(call in-modules,go vet ./...)
	$(call in-modules,golangci-lint run ./...)
	$(call in-modules,go tool lockgen -check ./...,bench examples examples/frameworks test)

cross: ## Build for macOS and Windows
	$(call in-modules,GOOS=darwin GOARCH=arm64 go build -o /dev/null ./...,. runtime runtime/etcdstore cmd/lockctl examples)
	$(call in-modules,GOOS=windows GOARCH=amd64 go build -o /dev/null ./...,. runtime runtime/etcdstore cmd/lockctl examples)

race: ## Run all tests with the race detector
	cd test && $(GOTEST) -p=3 $(filter-out $(TIMED),$(shell go -C test list ./... github.com/lockgen/lockgen/runtime/...))
	cd test && $(GOTEST) -p=1 $(TIMED)
	$(call in-modules,$(GOTEST) ./...,$(filter-out ./test,$(MODULES)))

include $(wildcard mk/*.mk)
